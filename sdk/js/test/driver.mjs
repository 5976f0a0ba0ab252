// The program that test/sdk runs through its cutting proxy. It reports what the client does, and checks nothing.
import { once } from "node:events";
import { Client } from "@holdfast-im/client";

const [url, token, peer, group, topic, sends] = process.argv.slice(2);
const cursors = new Map();
let commits = 0;

const client = new Client({
  url,
  token,
  deviceId: "driver",
  minBackoff: 1,
  maxBackoff: 20,
  store: {
    cursors: () => cursors.values(),
    commit({ kind, cursor, message }) {
      const n = ++commits % 1000;
      if (n === 300) throw new Error("a commit that failed");
      cursors.set(cursor.stream, cursor);
      console.log([kind, cursor.stream, cursor.seq, ...(message ? [message.from, message.content] : [])].join(" "));
      if (n === 700) throw new Error("a commit in doubt");
    },
  },
});
client.on("stream", (event) => {
  if (event.status === "ended") throw event.error;
});
client.on("state", (state) => {
  if (state.status === "connected") console.log("connected");
  if (state.status === "closed" && state.error.cause) throw state.error;
});

async function converse(to) {
  for (let i = 0; i < Number(sends); i++) {
    const { seq } = await client.send({ to, content: String(i) });
    console.log(`sent ${to} ${seq} ${i}`);
  }
}

const finished = once(process.stdin.resume(), "end");
await client.subscribe(topic);
await Promise.all([`user:${peer}`, `group:${group}`, `topic:${topic}`].map(converse));
await finished;
await client.close();
