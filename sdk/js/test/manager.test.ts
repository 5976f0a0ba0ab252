import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { ClosedError, Code, ConnectionError, FatalError, type Socket, type State } from "@holdfast-im/client";
import { eventually, INBOX, latch, Reason, setup, sleep, Type } from "./fake.js";

/** Longer than any test waits. */
const SLOW = { minBackoff: 600_000, maxBackoff: 600_000 };

const statuses = (states: State[]) => states.map(({ status }) => status);
const failures = (states: State[]) => states.filter((state) => state.status === "disconnected");

/** Gives Node the window events of a browser. */
function fakeWindow(t: TestContext): EventTarget {
  const window = new EventTarget();
  const methods = {
    addEventListener: window.addEventListener.bind(window),
    removeEventListener: window.removeEventListener.bind(window),
  };
  Object.assign(globalThis, methods);
  t.after(() => Object.keys(methods).forEach((name) => Reflect.deleteProperty(globalThis, name)));
  return window;
}

for (const code of [4001, 4003, 4004]) {
  test(`close code ${code} stops the client`, async (t) => {
    const fake = await setup(t);
    (await fake.online()).socket.close(code);
    await eventually(() => fake.client.state.status === "closed");
    assert.deepEqual(statuses(fake.states), ["connecting", "connected", "closed"]);
    await assert.rejects(
      fake.client.send({ to: "user:bob" }),
      (error) => error instanceof ClosedError && (error.cause as ConnectionError).closeCode === code,
    );
  });
}

for (const code of [1012, 4002]) {
  test(`close code ${code} reconnects at once with a new token, but not twice in a row`, async (t) => {
    let tokens = 0;
    const fake = await setup(t, { ...SLOW, token: () => `token ${++tokens}` });
    (await fake.online()).socket.close(code);
    const second = await fake.accept();
    assert.equal((await second.login()).token, "token 2");
    second.socket.close(code);
    const { retryIn } = await eventually(() => failures(fake.states)[1]);
    assert.ok(retryIn >= 300_000 && retryIn <= 600_000);
  });
}

test("failures back off up to the limit, and a token function that throws is asked again", async (t) => {
  let calls = 0;
  const token = () => (++calls <= 6 ? Promise.reject(new Error("no network")) : "at last");
  const fake = await setup(t, { token, minBackoff: 4, maxBackoff: 32 });
  await fake.online();
  assert.equal(failures(fake.states).length, 6);
  failures(fake.states).forEach(({ error, retryIn }, i) => {
    const ceiling = Math.min(4 * 2 ** i, 32);
    assert.ok(retryIn >= ceiling / 2 && retryIn <= ceiling, `wait ${i} was ${retryIn}`);
    assert.equal(error.message, "no network");
  });
});

test("a FatalError from the token function stops the client", async (t) => {
  const cause = new FatalError("signed out");
  const { client } = await setup(t, { token: () => Promise.reject(cause) });
  await assert.rejects(client.connect(), new ClosedError(cause));
});

test("a token function that hangs is given up", async (t) => {
  const fake = await setup(t, { ...SLOW, timeout: 20, token: () => new Promise(() => undefined) });
  await assert.rejects(fake.client.connect({ signal: AbortSignal.timeout(1) }), { name: "TimeoutError" });
  assert.equal((await eventually(() => failures(fake.states)[0])).error.message, "no token within 20 ms");
});

test("a login is tried again on the same socket while the server is unavailable", async (t) => {
  const fake = await setup(t);
  const connected = fake.client.connect();
  const peer = await fake.accept();
  peer.reply(await peer.expect(Type.LOGIN), { code: Code.Unavailable });
  await peer.login();
  await connected;
  assert.deepEqual(fake.states, [{ status: "connecting" }, { status: "connected", userId: "alice" }]);
});

test("a login with an expired token goes by the close code that follows", async (t) => {
  const fake = await setup(t, SLOW);
  const connected = fake.client.connect();
  const peer = await fake.accept();
  peer.reply(await peer.expect(Type.LOGIN), { code: Code.Unauthenticated });
  peer.socket.close(4002);
  await (await fake.accept()).login();
  await connected;
});

test("a login that fails without a close code is tried again on a new connection", async (t) => {
  const fake = await setup(t);
  const connected = fake.client.connect();
  const peer = await fake.accept();
  peer.reply(await peer.expect(Type.LOGIN), { code: Code.Internal });
  await (await fake.accept()).login();
  await connected;
  assert.match(failures(fake.states)[0]?.error.message ?? "", /code 13/);
});

test("a token is replaced before it expires, and one of a year is left alone", async (t) => {
  let tokens = 0;
  const fake = await setup(t, { token: () => `token ${++tokens}` });
  const now = Date.now();
  t.mock.method(Date, "now", () => now);
  const peer = await fake.online({ expiresAt: BigInt(now + 1300) });
  const inAYear = BigInt(Date.now() + 365 * 86_400_000);
  assert.equal((await peer.login({ expiresAt: inAYear }, Type.REFRESH)).token, "token 2");
  await sleep(50); // A timer that overflows fires within a millisecond.
  const refreshed = fake.client.refresh();
  assert.equal((await peer.login({}, Type.REFRESH)).token, "token 3");
  await refreshed;
});

test("when the timer for a refresh is throttled, any frame stands in for it", async (t) => {
  const fake = await setup(t);
  const peer = await fake.online({ expiresAt: BigInt(Date.now() + 3_600_000) });
  const later = Date.now() + 3_000_000;
  t.mock.method(Date, "now", () => later);
  peer.deliver(INBOX, 1);
  await peer.login({}, Type.REFRESH);
});

test("silence after a heartbeat drops the connection", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const fake = await setup(t);
  const peer = await fake.online();
  peer.answersHeartbeats = false;
  const { error } = await eventually(() => (t.mock.timers.tick(5000), failures(fake.states)[0]));
  assert.match(error.message, /no sign of life/);
  await eventually(() => peer.closeCode);
  t.mock.timers.reset();
});

test("timers that fire late, and ahead of messages that came in time, do not drop the connection", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  const fake = await setup(t);
  const peer = await fake.online({ heartbeatSeconds: 25 });
  const throttled = async () => {
    t.mock.timers.tick(15 * 60_000);
    for (let i = 0; i < 100; i++) await Promise.resolve(); // No message gets in.
  };
  for (let round = 1; round <= 3; round++) {
    await throttled(); // Sends a heartbeat,
    await throttled(); // whose deadline passes before the answer is seen.
    await eventually(() => peer.heartbeats === round);
    await peer.sync();
  }
  assert.deepEqual(statuses(fake.states), ["connecting", "connected"]);

  peer.socket.close(1012); // Leaving a gateway that drains takes no timer at all.
  await (await fake.accept()).login();
  await fake.client.connect();
  t.mock.timers.reset();
});

test("coming back online ends a backoff, and replaces an attempt that hangs", async (t) => {
  const window = fakeWindow(t);
  const fake = await setup(t, SLOW);
  (await fake.online()).socket.terminate();
  await eventually(() => fake.client.state.status === "disconnected");
  window.dispatchEvent(new Event("online"));
  await (await fake.accept()).expect(Type.LOGIN);
  window.dispatchEvent(new Event("online"));
  await (await fake.accept()).login();
  await fake.client.connect();
});

test("coming back online keeps a link that answers, and soon drops one that does not", async (t) => {
  const window = fakeWindow(t);
  const fake = await setup(t, { timeout: 600_000 });
  const peer = await fake.online();
  window.dispatchEvent(new Event("online"));
  await eventually(() => peer.heartbeats === 1);
  await peer.sync();
  assert.equal(fake.client.state.status, "connected");
  peer.answersHeartbeats = false;
  window.dispatchEvent(new Event("online"));
  await fake.accept();
});

test("a suspended client says goodbye, holds its sends, and resumes from its cursor", async (t) => {
  const window = fakeWindow(t);
  const fake = await setup(t, SLOW);
  const first = await fake.online();
  first.deliver(INBOX, 1);
  await eventually(() => fake.seqs().length === 1);
  fake.client.suspend();
  const sent = fake.client.send({ to: "user:bob" });
  window.dispatchEvent(new Event("online"));
  assert.equal(await eventually(() => first.closeCode), 1000);
  assert.deepEqual(statuses(fake.states), ["connecting", "connected", "suspended"]);

  fake.client.resume();
  const second = await fake.accept();
  assert.equal((await second.login()).resume[0]?.seq, 1n);
  second.reply((await second.message()).command);
  await sent;
});

for (const [name, data, message] of [
  ["text", "hello", /no command/],
  ["bytes that are no command", Uint8Array.of(0xff), /no command/],
  ["a message above the limit", new Uint8Array(3 << 20), /Max payload size exceeded/],
] as const) {
  test(`the connection is given up for ${name}`, async (t) => {
    const fake = await setup(t);
    (await fake.online()).socket.send(data);
    assert.match((await eventually(() => failures(fake.states)[0])).error.message, message);
    await fake.accept();
  });
}

test("close gives up on a server and a commit that never finish, and nothing follows it", async (t) => {
  const [started, finish] = [latch(), latch()];
  const fake = await setup(t, { onUpdate: ({ kind }) => kind === "message" && (started.open(), finish.promise) });
  const peer = await fake.online();
  for (const seq of [1, 2]) peer.deliver(INBOX, seq);
  await started.promise;
  peer.socket.pause();
  await fake.client.close();
  finish.open();
  peer.socket.resume();
  assert.equal(await eventually(() => peer.closeCode), 1000);
  assert.deepEqual(statuses(fake.states), ["connecting", "connected", "closed"]);
  assert.deepEqual([fake.seqs(), fake.peers], [[], []]);
});

test("a dial that is overtaken by close is cancelled, and its late events are ignored", async (t) => {
  const calls: string[] = [];
  const socket = Object.assign(new EventTarget(), {
    binaryType: "",
    send: () => calls.push("send"),
    close: () => calls.push("close"),
  }) satisfies Socket;
  const fake = await setup(t, { dial: () => (calls.push("dial"), socket) });
  const failed = assert.rejects(fake.client.connect(), ClosedError);
  await eventually(() => calls.length === 1);
  const closed = fake.client.close();
  socket.dispatchEvent(new Event("open"));
  await eventually(() => calls.length === 2);
  socket.dispatchEvent(new Event("close"));
  await Promise.all([failed, closed]);
  assert.deepEqual(calls, ["dial", "close"]);
});

test("a listener may close the client", async (t) => {
  const fake = await setup(t);
  fake.client.on("state", ({ status }) => status === "connected" && void fake.client.close());
  const failed = assert.rejects(fake.client.connect(), ClosedError);
  const peer = await fake.accept();
  await peer.login();
  peer.begin(INBOX, 0, Reason.FRESH);
  await Promise.all([failed, eventually(() => fake.client.state.status === "closed")]);
  assert.deepEqual(fake.updates, []);
});
