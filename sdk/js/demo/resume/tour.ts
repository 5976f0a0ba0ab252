import type { Client } from "@holdfast-im/client";

const LINES = ["Bob, are you in a tunnel?", "The deploy is out.", "Nobody noticed."];
/** The pause between steps, for the visitor to follow them. */
const PACE_MS = 900;
const TIMEOUT_MS = 5000;

const pause = () => new Promise((resolve) => setTimeout(resolve, PACE_MS));

/** Runs a step within its time, or fails with the words given. */
async function step<T>(failure: string, run: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  return run(signal).catch((cause: unknown) => {
    throw signal.aborted ? new Error(failure, { cause }) : cause;
  });
}

/** Does what a visitor would. Each caption reports only what the clients have seen. */
export async function runTour(alice: Client, bob: Client, feed: Client, say: (caption: string) => void): Promise<void> {
  const away = [bob, feed];
  say("Checking that everyone is connected…");
  for (const client of [alice, ...away]) client.resume();
  await step("the server does not answer", async (signal) => {
    await Promise.all([alice, ...away].map((client) => client.conversations({ limit: 1, signal })));
  });

  const sent: string[] = [];
  const received: string[] = [];
  let onReceived: (() => void) | undefined;
  const unlisten = bob.on("committed", (update) => {
    if (update.kind === "message" && sent.includes(update.message.id)) received.push(update.message.id);
    onReceived?.();
  });
  try {
    for (const client of away) client.suspend();
    say("Bob and the price feed are offline. Alice keeps writing, and the price keeps moving…");
    for (const content of LINES) {
      await pause();
      const id = crypto.getRandomValues(new BigUint64Array(2)).join("-");
      sent.push(id);
      await step("the server did not acknowledge Alice's message", (signal) =>
        alice.send({ to: "user:bob", id, content }, { signal }),
      );
    }
    await pause();
    say("Bob and the price feed are reconnecting…");
    for (const client of away) client.resume();
    await step(
      "Bob has not got Alice's messages",
      (signal) =>
        new Promise<void>((resolve, reject) => {
          onReceived = () => received.length >= sent.length && resolve();
          signal.addEventListener("abort", reject);
          onReceived();
        }),
    );
    if (received.join() !== sent.join()) throw new Error("Bob got Alice's messages twice, or out of order");
    say(
      `Bob resumed from his cursor, and got the ${sent.length} messages that he missed, once and in order. Now try it yourself.`,
    );
  } finally {
    unlisten();
    for (const client of away) client.resume();
  }
}
