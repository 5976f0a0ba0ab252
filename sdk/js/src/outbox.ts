import type { Connection } from "./connection.js";
import { Code, HoldfastError, OutcomeUnknownError, RefusedError } from "./errors.js";
import { type Command, CommandType } from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "./manager.js";
import type { Cursor, Draft, Stream } from "./types.js";
import { cursorOf, decodeMessage, encodeDraft } from "./wire.js";

const MAX_SENDS = 10_000;
/** Applies if the server names no dedupe window. */
const DEFAULT_DEDUPE_SECONDS = 600;

interface Send {
  readonly to: Stream;
  readonly id: string;
  readonly data: Uint8Array;
  /** Whether the caller chose the ID, and so may have used it before. */
  readonly reusable: boolean;
  /** A message with that ID from before this time is another one. */
  oldest?: number;
  /** Where a stream has shown the message. */
  stored?: Cursor;
  /** Set once an attempt may have stored it: the time since that attempt, in milliseconds. */
  inDoubtFor?: () => number;
}

/** The sending half of a client. One send is in flight for each conversation, so that a retry cannot be overtaken. */
export class Outbox {
  readonly #manager: Manager;
  /** For each conversation, its sends in order and how to start each. The first is in flight. */
  readonly #lanes = new Map<Stream, Map<Send, () => void>>();
  #size = 0;

  constructor(manager: Manager) {
    this.#manager = manager;
    manager.onFrame = (frame) => this.#notice(frame);
  }

  async send(draft: Draft, signal?: AbortSignal): Promise<Cursor> {
    const send: Send = { to: draft.to, reusable: draft.id !== undefined, ...encodeDraft(draft, false) };
    signal?.throwIfAborted();
    if (this.#size >= MAX_SENDS) throw new RefusedError(Code.ResourceExhausted, `${MAX_SENDS} sends are waiting`);
    try {
      await this.#join(send, signal);
      return await this.#manager.retry(() => this.#attempt(send, signal), signal);
    } catch (error) {
      if (!send.inDoubtFor) throw error;
      if (send.stored) return send.stored;
      throw error instanceof OutcomeUnknownError ? error : new OutcomeUnknownError(error);
    } finally {
      this.#leave(send);
    }
  }

  /** Resolves when it is the send's turn, or the signal aborts. */
  #join(send: Send, signal?: AbortSignal): Promise<void> {
    const lane = this.#lanes.get(send.to) ?? new Map<Send, () => void>();
    this.#lanes.set(send.to, lane);
    this.#size++;
    return new Promise((resolve) => {
      const start = () => {
        signal?.removeEventListener("abort", start);
        resolve();
      };
      lane.set(send, start);
      if (lane.size === 1) start();
      else signal?.addEventListener("abort", start);
    });
  }

  #leave(send: Send): void {
    const lane = this.#lanes.get(send.to);
    lane?.delete(send);
    this.#size--;
    const startFirst = lane?.values().next().value;
    if (startFirst) startFirst();
    else this.#lanes.delete(send.to);
  }

  async #attempt(send: Send, signal?: AbortSignal): Promise<Cursor> {
    if (send.inDoubtFor && send.stored) return send.stored;
    const connection = await this.#manager.online(signal);
    const window = 1000 * ((connection.terms?.dedupeSeconds ?? 0) || DEFAULT_DEDUPE_SECONDS);
    // A tenth of the window is left for the repeat's journey to the store.
    if (send.inDoubtFor && send.inDoubtFor() >= window * 0.9) return this.#awaitReplay(send, connection, signal);
    // Only for such an ID, as it relies on our clock agreeing with the server's.
    if (send.reusable && !send.inDoubtFor) {
      send.oldest = Date.now() - window;
      delete send.stored;
    }
    const elapsed = stopwatch();
    try {
      const reply = await connection.call(CommandType.MESSAGE, send.data, signal);
      connection.useful = true;
      return cursorOf(reply);
    } catch (error) {
      if (error instanceof OutcomeUnknownError) send.inDoubtFor ??= elapsed;
      throw error;
    }
  }

  /** The server may have forgotten the message's ID, so a repeat could be stored twice. Only the replay can tell. */
  async #awaitReplay(send: Send, connection: Connection, signal?: AbortSignal): Promise<Cursor> {
    const { changes, settings, streams, userId = "" } = this.#manager;
    const stream: Stream = send.to.startsWith("user:") ? `user:${userId}` : send.to;
    await changes.within(
      settings.timeout,
      () => send.stored ?? connection.error ?? streams.hasReplayed(stream),
      signal,
    );
    if (send.stored) return send.stored;
    if (connection.error) throw new OutcomeUnknownError(connection.error);
    throw new HoldfastError("the server's dedupe window has passed without an acknowledgement");
  }

  /** Lets the delivery of our own message stand in for an acknowledgement that was lost. */
  #notice(frame: Command): void {
    const message = this.#size > 0 && frame.cursor && decodeMessage(frame);
    if (!message || message.from !== this.#manager.userId) return;
    const send = this.#lanes.get(message.to)?.keys().next().value;
    if (send?.id === message.id && message.sentAt.getTime() >= (send.oldest ?? 0)) send.stored = cursorOf(frame);
  }
}

/** Reads two clocks: the monotonic one stands still while a machine sleeps, and the wall clock can be set back. */
function stopwatch(): () => number {
  const [wall, monotonic] = [Date.now(), performance.now()];
  return () => Math.max(Date.now() - wall, performance.now() - monotonic);
}
