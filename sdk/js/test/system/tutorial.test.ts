// Follows docs/tutorial.md as a reader would: saves its files, runs its commands, and uses the messenger in Chromium.

import assert from "node:assert/strict";
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { createECDH, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { createServer as createHttpsServer } from "node:https";
import { createRequire } from "node:module";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { BrowserContext, Page } from "playwright-core";
import { eventually } from "../fake.js";
import { startBrowser } from "./rig.js";

const sdk = fileURLToPath(new URL("../..", import.meta.url));
const home = await mkdtemp(join(tmpdir(), "holdfast-tutorial-"));
const [clone, project] = [join(home, "holdfast"), join(home, "messenger")];
const [gatewayPort, apiPort, pagePort, hookPort] = await Promise.all([freePort(), freePort(), freePort(), freePort()]);
const origin = `http://127.0.0.1:${pagePort}`;
const browser = await startBrowser();

/** The commands that the reader leaves running, by their first word: one terminal has Holdfast, and one has Node. */
const terminals = new Map<string, { child: ChildProcess; output: () => string }>();
const killAll = () => terminals.forEach(({ child }) => child.kill("SIGKILL"));
process.once("exit", killAll);
after(async () => {
  killAll();
  await browser.close();
  await rm(home, { recursive: true });
});

const env = {
  ...process.env,
  NODE_EXTRA_CA_CERTS: await trustPushService(),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Makes the certificate of the push service's stand-in, and returns a file with that and the machine's own authorities. */
async function trustPushService(): Promise<string> {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout push.key -out push.crt";
  const names = "-subj /CN=push -addext subjectAltName=IP:127.0.0.1";
  await promisify(execFile)("openssl", `${request} ${names}`.split(" "), { cwd: home });
  const files = [join(home, "push.crt"), process.env.NODE_EXTRA_CA_CERTS ?? []].flat();
  await writeFile(join(home, "trusted.crt"), await Promise.all(files.map((file) => readFile(file, "utf8"))));
  return join(home, "trusted.crt");
}

function shell(script: string, cwd: string): Promise<{ stdout: string; stderr: string }> {
  return promisify(execFile)("bash", ["-eo", "pipefail", "-c", script], { cwd, env, timeout: 300_000 });
}

async function leaveRunning(command: string): Promise<() => string> {
  const terminal = command.split(" ")[0] ?? "";
  const earlier = terminals.get(terminal)?.child;
  if (earlier?.kill("SIGINT")) await once(earlier, "exit");
  const child = spawn("bash", ["-c", `exec ${command}`], { cwd: project, env, stdio: ["ignore", "pipe", "pipe"] });
  let text = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (text += String(data)));
  terminals.set(terminal, { child, output: () => text });
  return () => {
    assert.equal(child.exitCode, null, `${command} has ended:\n${text}`);
    return text;
  };
}

const ports: Record<string, number> = { 8002: gatewayPort, 8003: apiPort, 3000: pagePort, 3001: hookPort };
const manual = (await readFile(join(sdk, "../../docs/tutorial.md"), "utf8"))
  .replace("./holdfast dev", "$& --listen 127.0.0.1:8002 --api-listen 127.0.0.1:8003")
  .replace("./holdfast chat", "$& --url ws://127.0.0.1:8002")
  .replace(/(?<=127\.0\.0\.1:|listen\()\d+/g, (port) => String(ports[port]));

/** Follows one numbered step. A block is a command, the output of the command before it, or the file named above it. */
async function follow(step: number): Promise<void> {
  const section = manual.split(/^## /m).find((text) => text.startsWith(`${step}. `));
  assert.ok(section, `the tutorial has no step ${step}`);
  let output = () => "";
  for (const [, file, language, code = ""] of section.matchAll(/(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```$/gms)) {
    const running = /^# Leave this running\.\n(.*)/s.exec(code)?.[1];
    if (language === "text") {
      await eventually(() => output().includes(code.trim()));
    } else if (language !== "sh") {
      assert.ok(file, `no file is named above this block:\n${code}`);
      await writeFile(join(project, file), code);
    } else if (running) {
      output = await leaveRunning(running);
    } else if (code === "make holdfast\nmake -C sdk/js pack\n") {
      // This takes what the Makefile has built. A second build would rewrite files that other tests are reading.
      await Promise.all(["bin", "sdk/js"].map((path) => mkdir(join(clone, path), { recursive: true })));
      await symlink(join(sdk, "build/holdfast"), join(clone, "bin/holdfast"));
      await promisify(execFile)("npm", ["pack", "--silent", "--ignore-scripts", sdk], { cwd: join(clone, "sdk/js") });
    } else {
      const { stdout, stderr } = await shell(code, code.includes("cd ../messenger") ? clone : project);
      output = () => stdout + stderr;
    }
  }
}

/** Calls the backend API through the reader's own module. */
async function api(method: string, request: object): Promise<unknown> {
  const program = `console.log(JSON.stringify(await (await import("./holdfast.js")).api("${method}", ${JSON.stringify(request)})))`;
  return JSON.parse((await shell(`node --input-type=module -e '${program}'`, project)).stdout) as unknown;
}

const scriptErrors: string[] = [];

async function signIn(user: string): Promise<Page> {
  const page = await (await browser.newContext()).newPage();
  await page.goto(origin, { waitUntil: "commit" });
  await page.getByRole("button", { name: user }).click();
  page.on("pageerror", (error) => scriptErrors.push(error.message));
  await page.getByRole("status").getByText("connected", { exact: true }).waitFor();
  return page;
}

const row = (page: Page, name: RegExp) => page.getByRole("navigation").getByRole("button", { name });
const bubble = (page: Page, text: RegExp) => page.getByRole("log").locator("p", { hasText: text });

async function say(page: Page, text: string): Promise<void> {
  await page.getByRole("textbox", { name: "Message" }).fill(text);
  await page.keyboard.press("Enter");
}

/**
 * Stands in for a browser maker's push service. It gives the context's pages a subscription that names a local server,
 * which decrypts each push and hands it to the service worker. The returned page has no client, and so no connection.
 */
async function startPushService(context: BrowserContext) {
  const receiver = createECDH("prime256v1");
  const keys = { p256dh: receiver.generateKeys("base64url"), auth: randomBytes(16).toString("base64url") };
  const ece = createRequire(join(project, "package.json"))("http_ece") as {
    decrypt(body: Buffer, keys: object): Buffer;
  };

  const page = await context.newPage();
  await page.goto(`${origin}/sign-in`);
  const devtools = await context.newCDPSession(page);
  let registrationId = "";
  devtools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations }) => {
    registrationId = registrations[0]?.registrationId ?? registrationId;
  });
  await devtools.send("ServiceWorker.enable");

  const [key, cert] = await Promise.all(["push.key", "push.crt"].map((file) => readFile(join(home, file))));
  /** The statuses with which to answer the next pushes, in place of delivering them. */
  const failures: number[] = [];
  const server = createHttpsServer({ key, cert }, (request, response) => {
    void buffer(request).then(async (body) => {
      const failure = failures.shift();
      const data = String(ece.decrypt(body, { version: "aes128gcm", privateKey: receiver, authSecret: keys.auth }));
      if (!failure) await devtools.send("ServiceWorker.deliverPushMessage", { origin, registrationId, data });
      response.writeHead(failure ?? 201).end();
    });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const subscription = { endpoint: `https://127.0.0.1:${(server.address() as AddressInfo).port}/bob`, keys };
  await context.addInitScript(`PushManager.prototype.subscribe = async () => (${JSON.stringify(subscription)})`);
  return { page, failures };
}

test("the tutorial gives a working messenger", { timeout: 600_000 }, async (t) => {
  for (const step of [1, 2, 3, 4]) await follow(step);
  const [alice, bob] = await Promise.all([signIn("alice"), signIn("bob")]);

  await t.test("only a user who has signed in gets a token", async () => {
    assert.equal((await fetch(`${origin}/api/session`)).status, 401);
    assert.equal((await fetch(`${origin}/api/session`, { headers: { Cookie: "user=nobody" } })).status, 401);
  });

  await t.test("a badge, a read mark and a direct chat", async () => {
    await row(alice, /^bob/).click();
    await bubble(alice, /^Hello from a terminal Sent$/).waitFor();
    await row(bob, /^alice 1 new Hello from a terminal$/).click();
    await row(bob, /^alice Hello from a terminal$/).waitFor();
    await bubble(alice, /^Hello from a terminal Read$/).waitFor();
    await say(bob, "<b>Hi</b>");
    await bubble(alice, /^<b>Hi<\/b> bob$/).waitFor();
  });

  await t.test("the group, and a reload", async () => {
    await row(alice, /^#team/).click();
    await say(alice, "Lunch?");
    await say(alice, "At noon");
    await row(bob, /^#team 2 new At noon$/).waitFor();
    await bob.reload();
    await row(bob, /^#team 2 new/).click();
    await say(bob, "Yes");
    await bubble(alice, /^Yes bob$/).waitFor();
    await bubble(bob, /^Yes Sent$/).waitFor();
    assert.deepEqual(await bubble(bob, /./).allTextContents(), ["Lunch? alice", "At noon alice", "Yes Sent"]);
  });

  await t.test("a message outlasts a reload while Holdfast is frozen, and arrives once", async () => {
    await Promise.all([row(alice, /^bob/).click(), row(bob, /^alice/).click()]);
    const holdfast = terminals.get("./holdfast")?.child;
    assert.ok(holdfast?.kill("SIGSTOP"));
    try {
      await say(alice, "Still there?");
      await bubble(alice, /^Still there\? Sending…$/).waitFor();
      await alice.reload();
      await alice.getByRole("status").getByText("connecting").waitFor();
      await row(alice, /^bob/).click();
      await bubble(alice, /^Still there\? Sending…$/).waitFor();
    } finally {
      holdfast?.kill("SIGCONT");
    }
    await say(alice, "Good");
    await bubble(bob, /^Good alice$/).waitFor();
    assert.equal(await bubble(bob, /^Still there/).count(), 1);
  });

  await t.test("a refused message can be discarded or retried", async () => {
    const block = (blocked: boolean) => api("Configure", { user_id: "bob", conversation: "user:alice", blocked });
    await block(true);
    await say(alice, "Never mind");
    await bubble(alice, /^Never mind Failed/)
      .getByRole("button", { name: "Discard" })
      .click();
    await bubble(alice, /^Never mind/).waitFor({ state: "detached" });
    await say(alice, "Sorry");
    await bubble(alice, /^Sorry Failed/).waitFor();
    await block(false);
    await alice.getByRole("button", { name: "Retry" }).click();
    await bubble(bob, /^Sorry alice$/).waitFor();
  });

  await follow(5);

  await t.test("the hook refuses a call that is not signed", async () => {
    const body = JSON.stringify({ id: "1", user_ids: ["bob"], message: { content: "unsigned" } });
    assert.equal((await fetch(`http://127.0.0.1:${hookPort}/offline`, { method: "POST", body })).status, 400);
  });

  await t.test("an offline user gets a push, even after one has failed", async () => {
    const { page, failures } = await startPushService(bob.context());
    await bob.reload();
    const button = bob.getByRole("button", { name: "Turn on notifications" });
    await button.waitFor();
    await bob.context().grantPermissions(["notifications"]);
    await button.click();
    await bob.getByText("Notifications are on").waitFor();
    await bob.close();
    while (JSON.stringify(await api("GetPresence", { user_ids: ["bob"] })).includes('"online":true')) {
      t.signal.throwIfAborted();
    }

    failures.push(503);
    await say(alice, "Wake up");
    const shown = () =>
      page.evaluate(async () => {
        const notifications = await (await navigator.serviceWorker.ready).getNotifications();
        return notifications.map(({ title, body }) => `${title}: ${body}`);
      });
    while (!(await shown()).includes("alice: Wake up")) t.signal.throwIfAborted();
    assert.deepEqual(failures, []);
    assert.ok(terminals.get("node")?.output().includes("bob is offline; devices to notify: 1"));
  });

  assert.deepEqual(scriptErrors, []);
});
