import type { ConversationId } from "@holdfast-im/client";
import { HoldfastProvider, useConnection, useConversationList } from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useState, useSyncExternalStore } from "react";
import { ConnectionNotice, LossNotice } from "../chat/Connection.js";
import { useFocusRescue } from "../hooks.js";
import { post } from "../server.js";
import { PING_INTERVAL, useSession } from "../session.js";
import { Chat } from "./Chat.js";
import { linkTo, openConversation } from "./links.js";
import { Sidebar } from "./Sidebar.js";

const user = new URLSearchParams(location.search).get("user") ?? "alice";

function onHashChange(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

export function Messenger(): ReactElement | undefined {
  const session = useSession("messenger", user);
  // The first visit fills in some conversations. The messenger works without them.
  const [prepared, setPrepared] = useState(false);
  useEffect(
    () =>
      void post("samples")
        .catch(() => undefined)
        .then(() => setPrepared(true)),
    [],
  );
  if (!session || !prepared) return undefined;
  return (
    <HoldfastProvider client={session.client} outboxStore={session.outboxStore} pingInterval={PING_INTERVAL}>
      <Screens restart={session.restart} />
    </HoldfastProvider>
  );
}

/** The list beside the open conversation. On a narrow screen, only one of them shows. */
function Screens({ restart }: { restart: () => void }): ReactElement {
  const list = useConversationList({ pageSize: 30 });
  const closed = useConnection().status === "closed";
  const open: ConversationId | undefined = useSyncExternalStore(onHashChange, openConversation);
  useEffect(() => {
    document.title = `${list.totalUnread > 0 ? `(${list.totalUnread}) ` : ""}${user} · Holdfast`;
  }, [list.totalUnread]);

  useFocusRescue(closed, ".sidebar .toggle");
  useFocusRescue(open, ".row, .sidebar .toggle");

  const other = user === "bob" ? "alice" : "bob";
  return (
    <main className="messenger" data-screen={open && !closed ? "chat" : "list"}>
      <h1 className="visually-hidden">Holdfast messenger</h1>
      <div className="notices">
        <ConnectionNotice />
        <LossNotice user={user} />
      </div>
      <Sidebar user={user} list={list} open={open} restart={restart} />
      <div className="open">
        {open && !closed ? (
          <Chat key={open} user={user} id={open} listed={list.conversations.find(({ id }) => id === open)} />
        ) : (
          <div className="welcome">
            <img src="icon.svg" alt="" width="56" height="56" />
            <h2>{closed ? "You are disconnected" : "Choose a conversation"}</h2>
            <p>
              To see typing, receipts and presence from both sides,{" "}
              <a href={linkTo(`user:${user}`, other)} target="_blank" rel="noreferrer">
                open {other}'s side in another tab
              </a>
              .
            </p>
          </div>
        )}
      </div>
    </main>
  );
}
