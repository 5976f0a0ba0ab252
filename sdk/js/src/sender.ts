import { Code, HoldfastError, OutcomeUnknownError, RefusedError } from "./errors.js";
import { CommandType } from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "./manager.js";
import type { Cursor, Draft, Stream } from "./types.js";
import { cursorOf, encodeDraft } from "./wire.js";

const MAX_SENDS = 10_000;
/** Applies if the server names no dedupe window. */
const DEFAULT_DEDUPE_SECONDS = 600;

interface Send {
  readonly to: Stream;
  readonly data: Uint8Array;
  /** Set once an attempt may have stored it: the time since that attempt, in milliseconds. */
  inDoubtFor?: () => number;
}

/**
 * The sending half of a client. One send is in flight for each conversation, so that a later one cannot overtake a
 * retry. Only a reply with code 0 acknowledges a send. The message's own delivery does not: the server may deliver what
 * its store has yet to replicate, and may still lose.
 */
export class Sender {
  readonly #manager: Manager;
  /** For each conversation, its sends in order and how to start each. The first is in flight. */
  readonly #sendQueues = new Map<Stream, Map<Send, () => void>>();
  #size = 0;

  constructor(manager: Manager) {
    this.#manager = manager;
  }

  async send(draft: Draft, signal?: AbortSignal): Promise<Cursor> {
    const send: Send = { to: draft.to, data: encodeDraft(draft, false) };
    signal?.throwIfAborted();
    if (this.#size >= MAX_SENDS) throw new RefusedError(Code.ResourceExhausted, `${MAX_SENDS} sends are waiting`);
    try {
      await this.#join(send, signal);
      return await this.#manager.retry(() => this.#attempt(send, signal), signal);
    } catch (error) {
      if (!send.inDoubtFor) throw error;
      throw error instanceof OutcomeUnknownError ? error : new OutcomeUnknownError(error);
    } finally {
      this.#leave(send);
    }
  }

  /** Resolves when it is the send's turn, or the signal aborts. */
  #join(send: Send, signal?: AbortSignal): Promise<void> {
    const queue = this.#sendQueues.get(send.to) ?? new Map<Send, () => void>();
    this.#sendQueues.set(send.to, queue);
    this.#size++;
    return new Promise((resolve) => {
      const start = () => {
        signal?.removeEventListener("abort", start);
        resolve();
      };
      queue.set(send, start);
      if (queue.size === 1) start();
      else signal?.addEventListener("abort", start);
    });
  }

  #leave(send: Send): void {
    const queue = this.#sendQueues.get(send.to);
    queue?.delete(send);
    this.#size--;
    const startFirst = queue?.values().next().value;
    if (startFirst) startFirst();
    else this.#sendQueues.delete(send.to);
  }

  async #attempt(send: Send, signal?: AbortSignal): Promise<Cursor> {
    const connection = await this.#manager.online(signal);
    const window = 1000 * ((connection.loginReply?.dedupeSeconds ?? 0) || DEFAULT_DEDUPE_SECONDS);
    // Once the server has forgotten the ID, a repeat could be stored twice. Allow a tenth of the window for the repeat
    // to reach the store.
    if (send.inDoubtFor && send.inDoubtFor() >= window * 0.9) {
      throw new HoldfastError("the server's dedupe window has passed without an acknowledgement");
    }
    const elapsed = stopwatch();
    try {
      const reply = await connection.call(CommandType.MESSAGE, send.data, signal);
      connection.progressed = true;
      return cursorOf(reply);
    } catch (error) {
      // The server may have failed after it had stored the message.
      const failed = error instanceof RefusedError && error.code === Code.Internal;
      if (failed || error instanceof OutcomeUnknownError) send.inDoubtFor ??= elapsed;
      throw error;
    }
  }
}

/** Starts timing by two clocks: the monotonic one stands still in sleep, and the wall clock can be set back. */
function stopwatch(): () => number {
  const [wall, monotonic] = [Date.now(), performance.now()];
  return () => Math.max(Date.now() - wall, performance.now() - monotonic);
}
