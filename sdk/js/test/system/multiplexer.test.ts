// Clients with different cursors and habits share one connection to a real server, through seeded random events.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Client, type ClientOptions, type Socket, type Stream } from "@holdfast-im/client";
import WebSocket from "ws";
import { Multiplexer } from "../../src/tabs/multiplexer.js";
import { eventually, range, sleep } from "../fake.js";
import { startDev } from "./rig.js";

const dev = await startDev();
after(() => dev.stop());

/** A hub in this process, without locks or channels. It dials when a tab first needs it. */
class LocalHub {
  #shared: { socket: WebSocket; multiplexer: Multiplexer; tabs: Map<string, EventTarget> } | undefined;
  #lastTab = 0;

  cut(): void {
    this.#shared?.socket.terminate();
  }

  readonly dial = (url: string): Socket => {
    const { socket, multiplexer, tabs } = (this.#shared ??= this.#open(url));
    const [id, events] = [String(++this.#lastTab), new EventTarget()];
    tabs.set(id, events);
    if (socket.readyState === socket.OPEN) emit(events, "open");
    const whileOpen = (act: () => void) => setImmediate(() => socket.readyState === socket.OPEN && act());
    return {
      binaryType: "",
      addEventListener: (type, listener) => events.addEventListener(type, listener),
      send: (data) => whileOpen(() => multiplexer.fromTab(id, data)),
      close(code) {
        tabs.delete(id);
        whileOpen(() => multiplexer.remove(id));
        emit(events, "close", { code });
      },
    };
  };

  #open(url: string) {
    const [socket, tabs] = [new WebSocket(url), new Map<string, EventTarget>()];
    const multiplexer = new Multiplexer({
      toServer: (data) => socket.send(data),
      refuse: (_, reason) => assert.fail(reason),
      toTabs: (ids, data) => ids.forEach((id) => emit(tabs.get(id), "message", { data: data.slice().buffer })),
    });
    socket.on("error", () => undefined);
    socket.on("open", () => tabs.forEach((events) => emit(events, "open")));
    socket.on("message", (data: Buffer) => multiplexer.fromServer(new Uint8Array(data)));
    socket.on("close", (code) => {
      this.#shared = undefined;
      tabs.forEach((events) => emit(events, "close", { code }));
    });
    return { socket, multiplexer, tabs };
  }
}

function emit(target: EventTarget | undefined, type: string, fields = {}): void {
  setImmediate(() => target?.dispatchEvent(Object.assign(new Event(type), fields)));
}

for (const seed of range(1, Number(process.env.SEEDS ?? 4))) {
  test(`every tab gets each of its streams whole and in order, seed ${seed}`, async (t) => {
    let state = seed * 7919;
    const random = (n: number) => (state = (state * 48271) % 0x7fffffff) % n;
    const [user, topic, hub] = [`user${seed}`, `topic${seed}`, new LocalHub()];
    const streams: Stream[] = [`user:${user}`, `topic:${topic}`];
    const faults: string[] = [];

    function newTab(options: Partial<ClientOptions>, slow = false) {
      const seqs = new Map<Stream, bigint>();
      const client = new Client({
        ...{ url: dev.gateway, token: user, dial: hub.dial, minBackoff: 1, maxBackoff: 20, ...options },
        async onUpdate(update) {
          const { stream, seq } = update.cursor;
          const fresh =
            update.kind === "begin" && update.reason === "fresh" && (seq === 0n || options.fromHead === true);
          if (seqs.has(stream) ? update.kind === "begin" || seq - 1n !== seqs.get(stream) : !fresh) {
            faults.push(`${stream}: ${update.kind} at ${seq} after ${seqs.get(stream) ?? "nothing"}`);
          }
          seqs.set(stream, seq);
          if (slow) await sleep(2);
        },
      });
      t.after(() => client.close());
      client.connect().catch(() => undefined);
      return { client, seqs };
    }
    const tabs = [newTab({ fromHead: seed % 2 === 0 }), newTab({ bufferBytes: 1 }, true)];

    let uuid = 0;
    const send = (stream: Stream, count: number) => {
      const [kind, receiver_id] = stream.split(":");
      const message = { receiver_id, conversation_type: ["", "user", "group", "topic"].indexOf(kind ?? "") };
      return dev.backend("BatchSend", { messages: range(1, count).map(() => ({ ...message, uuid: String(++uuid) })) });
    };
    for (let step = 0; step < 120; step++) {
      const client = tabs[random(tabs.length)]?.client;
      const event = random(20);
      if (event < 2) client?.suspend();
      else if (event < 6) client?.resume();
      else if (event < 8) client?.subscribe(topic).catch(() => undefined);
      else if (event < 9) client?.unsubscribe(topic);
      else if (event < 10) hub.cut();
      else if (event < 11 && tabs.length < 6) tabs.push(newTab({ fromHead: random(2) === 0 }));
      else if (event < 12 && streams.length < 5) {
        streams.push(`group:${user}-${step}`);
        await dev.backend("AddMembers", { group_id: `${user}-${step}`, user_ids: [user] });
      } else await send(streams[random(streams.length)] ?? "user:", 1 + random(6));
    }

    for (const { client } of tabs) client.resume();
    await Promise.all(tabs.map(({ client }) => client.subscribe(topic)));
    for (const stream of streams) {
      const { results } = (await send(stream, 1)) as { results: [{ cursor: { seq: string } }] };
      await eventually(() => tabs.every(({ seqs }) => seqs.get(stream) === BigInt(results[0].cursor.seq)));
    }
    assert.deepEqual(faults, []);
  });
}

test("a tab's watch outlasts another's", async (t) => {
  const hub = new LocalHub();
  const [first, second, peer] = ["watcher", "watcher", "peer"].map((token) => {
    const client = new Client({ url: dev.gateway, token, dial: token === "peer" ? undefined : hub.dial });
    t.after(() => client.close());
    return client;
  }) as [Client, Client, Client];
  await dev.backend("Send", { message: { uuid: "1", sender_id: "peer", receiver_id: "watcher" } });
  for (const client of [first, second]) await client.watch(["peer"]);
  await eventually(() => second.presence("peer")?.status === "offline");
  first.unwatch(["peer"]);
  await first.conversations();
  await peer.connect();
  await eventually(() => second.presence("peer")?.status === "online");
});

test("each tab gets the end of a group that was left from its own cursor, and a new tab gets none of it", async (t) => {
  const hub = new LocalHub();
  const newTab = () => {
    const seqs: number[] = [];
    const client = new Client({
      ...{ url: dev.gateway, token: "leaver", dial: hub.dial },
      onUpdate: ({ cursor }) => cursor.stream === "group:left" && seqs.push(Number(cursor.seq)),
    });
    t.after(() => client.close());
    client.connect().catch(() => undefined);
    return { client, seqs };
  };
  await dev.backend("AddMembers", { group_id: "left", user_ids: ["leaver"] });
  const tabs = [newTab(), newTab(), newTab()];
  for (const { client, seqs } of tabs) {
    const { seq } = await client.send({ to: "group:left" });
    await eventually(() => seqs.at(-1) === Number(seq));
    client.suspend();
  }
  await dev.backend("RemoveMembers", { group_id: "left", user_ids: ["leaver"] });

  hub.cut();
  const fresh = newTab();
  for (const { client } of tabs.reverse()) client.resume();
  for (const { seqs } of tabs) assert.deepEqual(await eventually(() => seqs.at(-1) === 5 && seqs), range(0, 5));
  await fresh.client.conversations();
  assert.deepEqual(fresh.seqs, []);
});
