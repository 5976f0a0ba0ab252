// Two devices of one user, whose lists and timelines must equal the server's after each change. It runs both in Node
// and in a page, so it uses nothing of either.

import { Client, type Conversation, type ConversationId } from "@holdfast-im/client";

/** Who takes part. The group must have all three users as members. */
export interface Cast {
  url: string;
  user: string;
  peer: string;
  other: string;
  group: string;
}

const PAGE_SIZE = 2;

const toText = (value: unknown) =>
  JSON.stringify(value, (_, field: unknown) => (typeof field === "bigint" ? String(field) : field), 1);

/** A row without its cursors, which say only how far it reaches. */
const withoutReach = (row: Conversation) => ({ ...row, asOf: undefined, inboxAsOf: undefined });

/** Opens a client with its whole list, and the whole timelines of these conversations. */
async function openDevice({ url, user }: Cast, conversations: ConversationId[], fromHead: boolean) {
  const client = new Client({ url, token: user, fromHead });
  const list = await client.openConversationList({ pageSize: PAGE_SIZE });
  const timelines = await Promise.all(conversations.map((id) => client.openTimeline(id, { pageSize: PAGE_SIZE })));
  return {
    client,
    timelines,
    async state(): Promise<string> {
      while (list.getSnapshot().hasMore) await list.loadMore();
      for (const timeline of timelines) while (timeline.getSnapshot().hasOlder) await timeline.loadOlder();
      const { conversations, totalUnread } = list.getSnapshot();
      return toText([conversations.map(withoutReach), totalUnread, timelines.map((t) => t.getSnapshot().messages)]);
    },
  };
}

/** Runs the changes, and returns the server's list after each, in short. Throws if a device does not come to agree. */
export async function runDevices(cast: Cast): Promise<string[]> {
  const { url } = cast;
  const [user, direct, group] = [`user:${cast.user}`, `user:${cast.peer}`, `group:${cast.group}`] as const;
  const another = `user:${cast.other}` as const;
  const open = (fromHead: boolean) => openDevice(cast, [direct, group], fromHead);
  const [peer, other, reader] = [cast.peer, cast.other, cast.user].map((token) => new Client({ url, token })) as [
    Client,
    Client,
    Client,
  ];
  const phone = await open(true);
  let laptop = await open(false);
  const lists: string[] = [];

  async function check(step: string): Promise<void> {
    const { conversations, totalUnread } = await reader.conversations();
    const pages = await Promise.all([direct, group].map((id) => reader.messages(id)));
    const want = toText([
      conversations.map(withoutReach),
      totalUnread,
      pages.map(({ messages }) => messages.reverse()),
    ]);
    const deadline = performance.now() + 30_000;
    for (const [name, device] of Object.entries({ phone, laptop })) {
      for (let got; (got = await device.state()) !== want; await new Promise((resolve) => setTimeout(resolve, 5))) {
        if (performance.now() > deadline) throw new Error(`${step}: the ${name} has ${got}\nand the server ${want}`);
      }
    }
    const names: Record<string, string> = { [direct]: "peer", [another]: "other", [group]: "group" };
    const rows = conversations.map(({ id, unread }) => `${names[id] ?? id} ${unread}`);
    lists.push(`${step}: ${rows.sort().join(", ")}; badge ${totalUnread}`);
  }
  const say = async (from: Client, to: typeof user | typeof group, content: string) => ({
    conversation: to,
    cursor: await from.send({ to, content }),
  });

  try {
    const first = await say(peer, user, "one");
    const second = await say(peer, user, "two");
    const latest = await say(peer, user, "three");
    await say(other, user, "hello");
    const toAll = await say(peer, group, "to all");
    const alsoToAll = await say(other, group, "also to all");
    await check("sends");

    const [oldest] = phone.timelines[0]?.getSnapshot().messages ?? [];
    if (!oldest) throw new Error("the timeline is empty");
    await phone.client.markRead(oldest);
    await laptop.client.markRead(toAll);
    await check("marks");

    await peer.edit(first, { content: "one, edited" });
    await peer.recall(second);
    await peer.react(latest, "🎉");
    await other.edit(alsoToAll, { content: "edited", extra: Uint8Array.of(1) });
    await Promise.all([phone.client.react(toAll, "👍"), other.react(toAll, "👍"), laptop.client.react(oldest, "❤️")]);
    await phone.client.unreact(toAll, "👍");
    await check("amendments");

    await phone.client.configure(group, { muted: true, pinned: true });
    await laptop.client.configure(another, { hidden: true });
    await check("settings");

    phone.client.suspend();
    await say(other, user, "back again");
    await other.recall(alsoToAll);
    await laptop.client.send({ to: direct, content: "an answer", replyTo: oldest });
    const [answer] = (await peer.messages(user)).messages;
    if (answer?.replyTo?.id !== oldest.id) throw new Error("the reply has lost its parent");
    await peer.markRead(answer);
    phone.client.resume();
    await check("a reconnect");

    await laptop.client.close();
    await say(peer, user, "four");
    await say(peer, group, "once more");
    laptop = await open(false); // It replays the whole inbox, over a list that already reflects it.
    await check("a restart");

    await Promise.all(laptop.timelines.map((timeline) => timeline.markRead()));
    await check("all read");
    return lists;
  } finally {
    await Promise.all([peer, other, reader, phone.client, laptop.client].map((client) => client.close()));
  }
}
