// The application that react.test.ts renders on the server, and then hydrates in a page under strict mode.

import { Client } from "@holdfast-im/client";
import { IndexedDBOutboxStore } from "@holdfast-im/client/indexeddb";
import {
  HoldfastProvider,
  useConnection,
  useConversationList,
  usePresence,
  useTimeline,
  useTyping,
} from "@holdfast-im/client/react";
import { sharedDial } from "@holdfast-im/client/tabs";
import { StrictMode, useState } from "react";

export function createApp(url: string) {
  const client = new Client({ url, token: "alice", fromHead: true, dial: sharedDial("alice") });
  const app = (
    <StrictMode>
      <HoldfastProvider client={client} outboxStore={new IndexedDBOutboxStore("alice")}>
        <Screen />
      </HoldfastProvider>
    </StrictMode>
  );
  return { client, app };
}

function Screen() {
  const [peer, setPeer] = useState("bob");
  const { status } = useConnection();
  const list = useConversationList();
  const timeline = useTimeline(`user:${peer}`, { pageSize: 2 });
  const typing = useTyping(`user:${peer}`);
  const group = useTimeline("group:team");
  const lines = [
    status,
    list.loading ? "loading" : list.conversations.map(({ id, unread }) => `${id} ${unread}`).join(),
    [...timeline.messages, ...timeline.pending].map(({ content }) => content).join(),
    `typing ${typing.users.join()}`,
    `bob ${usePresence("bob")?.status ?? "unknown"}`,
    `group ${group.error ? "refused" : group.loading ? "loading" : "open"}`,
  ];
  return (
    <>
      <p>{lines.join(" | ")}</p>
      {peer === "bob" && <SecondWatcher />}
      <button onClick={() => void timeline.markRead().then(timeline.loadOlder)}>read</button>
      <button onClick={() => void timeline.send({ content: "mine" })}>send</button>
      <button onClick={() => setPeer("carol")}>switch</button>
      <button onClick={group.reload}>reload</button>
    </>
  );
}

function SecondWatcher() {
  return <i>{usePresence("bob")?.status}</i>;
}
