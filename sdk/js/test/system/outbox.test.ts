// The outbox in files, against a real server and Redis.

import assert from "node:assert/strict";
import { mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Client, type OutboxStore } from "@holdfast-im/client";
import { FileOutboxStore } from "@holdfast-im/client/files";
import { eventually } from "../fake.js";
import { startDev, startRedis } from "./rig.js";

test("after a crash, messages are stored once and in order, though the server has forgotten their IDs", async (t) => {
  const redis = await startRedis();
  const dev = await startDev(undefined, "--redis", redis.url);
  const directory = await mkdtemp(join(tmpdir(), "holdfast-outbox-"));
  t.after(() => dev.stop().then(redis.stop));
  t.after(() => rm(directory, { recursive: true }));
  await writeFile(join(directory, ".DS_Store"), "not ours");
  const connect = () => {
    const client = new Client({ url: dev.gateway, token: "alice" });
    t.after(() => client.close());
    return client;
  };

  // The process ends between the acknowledgement of its first message and the deletion of that record.
  const [first, files] = [connect(), new FileOutboxStore(directory)];
  const crashing: OutboxStore = {
    load: () => files.load(),
    put: (...args) => files.put(...args),
    delete: () => first.close(),
  };
  first.suspend();
  const outbox = await first.openOutbox(crashing);
  for (const id of ["../one", "two", "three"]) await outbox.send({ to: "user:bob", id, content: id });
  first.resume();
  await eventually(() => first.state.status === "closed");
  assert.equal((await readdir(directory)).length, 4);
  assert.equal(redis.run("DEL", ...redis.run("KEYS", "*dedupe*").trim().split("\n")).trim(), "2");

  const second = connect();
  const reopened = await second.openOutbox(new FileOutboxStore(directory));
  await eventually(() => reopened.getSnapshot().messages.length === 0);
  const bob = (await dev.backend("GetHistory", { stream: "user:bob" })) as {
    entries: { message: { content: string } }[];
  };
  assert.deepEqual(bob.entries.map(({ message }) => message.content).reverse(), ["../one", "two", "three"]);
});
