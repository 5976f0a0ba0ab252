// The hooks, in React's development build.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "@holdfast-im/client";
import { build } from "esbuild";
import { renderToString } from "react-dom/server";
import { fromBinary } from "@bufbuild/protobuf";
import { CommandSchema, CommandType } from "../../src/gen/holdfast/protocol/v1/protocol_pb.js";
import { createApp } from "./hooks.js";
import { startBrowser, startDev } from "./rig.js";

const HYDRATE = `
  import { hydrateRoot } from "react-dom/client";
  import { createApp } from "./hooks.js";
  hydrateRoot(document.querySelector("main"), createApp(document.body.dataset.url).app);`;

test("the hooks render on a server without I/O, hydrate, and stay right under strict mode", async (t) => {
  const stdin = { contents: HYDRATE, resolveDir: fileURLToPath(new URL(".", import.meta.url)) };
  const [dev, browser, bundle] = await Promise.all([
    startDev(),
    startBrowser(),
    build({ stdin, bundle: true, write: false }),
  ]);
  const bob = new Client({ url: dev.gateway, token: "bob" });
  const send = (sender_id: string, content: string) =>
    dev.backend("Send", { message: { uuid: content, sender_id, receiver_id: "alice", content } });
  for (const content of ["one", "two", "three"]) await send("bob", content);

  const server = createApp(dev.gateway);
  const html = renderToString(server.app);
  assert.match(html, /idle \| loading \| {2}\| typing {2}\| bob unknown \| group loading/);
  const site = createServer((_, response) =>
    response.end(`<!doctype html><body data-url="${dev.gateway}"><main>${html}</main>`),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => Promise.all([browser.close(), bob.close(), dev.stop(), once(site.close(), "close")]));

  const page = await browser.newPage();
  const problems: string[] = [];
  const commands: string[] = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()));
  page.on("websocket", (socket) =>
    socket.on("framesent", ({ payload }) =>
      commands.push(CommandType[fromBinary(CommandSchema, payload as Buffer).type]),
    ),
  );
  await page.goto(`http://127.0.0.1:${(site.address() as AddressInfo).port}/`);
  await page.addScriptTag({ content: bundle.outputFiles[0]?.text });
  const shows = (text: string) => page.getByText(text).waitFor();
  const press = (name: string) => page.getByRole("button", { name }).click();

  await shows("connected | user:bob 3 | two,three | typing | bob offline | group refused");
  assert.deepEqual(commands.slice().sort(), ["CONVERSATIONS", "LOGIN", "MESSAGES", "MESSAGES", "WATCH"]);
  await press("read");
  await shows("user:bob 0 | one,two,three |");
  await press("send");
  await shows("| one,two,three,mine |");

  await send("carol", "hers");
  await press("switch"); // This also removes one of the two components that watch bob.
  await shows("| hers | typing | bob offline");
  const carol = new Client({ url: dev.gateway, token: "carol" });
  t.after(() => carol.close());
  for (const client of [bob, carol])
    await client.connect().then(() => client.sendEphemeral({ to: "user:alice", content: "typing" }));
  await shows("| typing carol | bob online");
  await send("carol", "more");
  await shows("| hers,more | typing | bob online");

  await dev.backend("AddMembers", { group_id: "team", user_ids: ["alice"] });
  await press("reload");
  await shows("group open");
  assert.deepEqual([problems, server.client.state.status], [[], "idle"]);
});
