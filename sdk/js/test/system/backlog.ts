// A slow application that returns to a backlog. It runs both in Node and in a page.

import { Client, type Cursor, type Socket, type Update } from "@holdfast-im/client";

export interface Scenario {
  url: string;
  user: string;
  /** Where the application left off. */
  cursors: Cursor[];
  /** How many messages have come since. */
  messages: number;
  /** Whether the handler spends its time waiting or computing. */
  handler: "waits" | "computes";
  handlerMs: number;
  bufferBytes?: number;
}

export interface Outcome {
  /** The bytes that came over the socket. */
  downloaded: number;
  /** The most bytes that had been downloaded and not yet handled, including those that were discarded. */
  ahead: number;
  /** How many messages were handled between the arrival of a direct message and its own turn. */
  beforeDirect: number;
  /** The time from sending the direct message to handling it. */
  directMs: number;
  /** How many entries did not follow the one before them. */
  outOfOrder: number;
}

/** Works through the backlog. A tenth of the way in, the user is sent a direct message. */
export async function catchUp(scenario: Scenario, dial: (url: string) => Socket): Promise<Outcome> {
  const { url, user, messages, handler, handlerMs, bufferBytes } = scenario;
  const cursors = new Map(scenario.cursors.map((cursor) => [cursor.stream, cursor]));
  const outcome: Outcome = { downloaded: 0, ahead: 0, beforeDirect: NaN, directMs: NaN, outOfOrder: 0 };
  const direct = { id: `direct ${Math.random()}`, sentAt: NaN, arrivedAfter: NaN };
  let [handled, handledBytes] = [0, 0];
  let inboxIsLive = false;

  function count(event: unknown): void {
    const { data } = event as { data: ArrayBuffer };
    outcome.downloaded += data.byteLength;
    outcome.ahead = Math.max(outcome.ahead, outcome.downloaded - handledBytes);
    if (data.byteLength < 300 && new TextDecoder().decode(data).includes(direct.id)) direct.arrivedAfter = handled;
  }

  async function commit(update: Update): Promise<void> {
    const { stream, seq } = update.cursor;
    if (seq - 1n !== cursors.get(stream)?.seq) outcome.outOfOrder++;
    cursors.set(stream, update.cursor);
    if (update.kind !== "message") return;
    if (update.message.id === direct.id) {
      outcome.beforeDirect = handled - direct.arrivedAfter;
      outcome.directMs = performance.now() - direct.sentAt;
    }
    if (update.message.from === user) return;
    handledBytes += update.message.content.length;
    if (++handled >= messages / 10 && inboxIsLive && Number.isNaN(direct.sentAt)) {
      direct.sentAt = performance.now();
      void client.send({ to: `user:${user}`, id: direct.id });
    }
    if (handler === "waits") await new Promise((resolve) => setTimeout(resolve, handlerMs));
    else for (const end = performance.now() + handlerMs; performance.now() < end;);
  }

  const client = new Client({
    url,
    token: user,
    bufferBytes,
    store: { cursors: () => cursors.values(), commit },
    dial(url) {
      const socket = dial(url);
      socket.addEventListener("message", count);
      return socket;
    },
  });
  client.on("stream", ({ stream }) => (inboxIsLive ||= stream === `user:${user}`));
  const finished = new Promise<void>((resolve) =>
    client.on("committed", () => handled >= messages && !Number.isNaN(outcome.directMs) && resolve()),
  );
  await Promise.all([client.connect(), finished]);
  await client.close();
  return outcome;
}
