import type { Connection } from "./connection.js";
import { Code, hasCode, HoldfastError, OutcomeUnknownError } from "./errors.js";
import { CommandType } from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "./manager.js";
import { Turns } from "./turns.js";
import type { Cursor, Draft } from "./types.js";
import { cursorOf, encodeDraft } from "./wire.js";

const MAX_SENDS = 10_000;
/** Applies if the server names no dedupe window. */
const DEFAULT_DEDUPE_SECONDS = 600;

export interface Send {
  readonly data: Uint8Array;
  /** It has `replyTo`, which a server without the feature "conversations" would drop. */
  readonly isReply: boolean;
  /** Set once an attempt may have stored it: the time since that attempt, in milliseconds. */
  inDoubtFor?: (() => number) | undefined;
}

/**
 * The sending half of a client. One send is in flight for each conversation, so that a later one cannot overtake a
 * retry. Only a reply with code 0 acknowledges a send. The message's own delivery does not: the server may deliver what
 * its store has yet to replicate, and may still lose.
 */
export class Sender {
  readonly #manager: Manager;
  readonly #turns = new Turns(MAX_SENDS, "sends");

  constructor(manager: Manager) {
    this.#manager = manager;
  }

  async send(draft: Draft, signal?: AbortSignal): Promise<Cursor> {
    const send: Send = { data: encodeDraft(draft, false), isReply: Boolean(draft.replyTo) };
    const attempts = () => this.#manager.retry(() => attemptSend(this.#manager, send, signal), signal);
    try {
      return await this.#turns.run(draft.to, attempts, signal);
    } catch (error) {
      if (!send.inDoubtFor) throw error;
      throw error instanceof OutcomeUnknownError ? error : new OutcomeUnknownError(error);
    }
  }
}

/** Waits for a connection and sends a message once, unless that could store it twice. */
export async function attemptSend(manager: Manager, send: Send, signal?: AbortSignal): Promise<Cursor> {
  const connection = await manager.online(signal);
  if (send.isReply) await manager.requireConversations(connection, signal);
  if (send.inDoubtFor && !isWithinDedupeWindow(connection, send.inDoubtFor())) throw new DedupeWindowError();
  const elapsed = stopwatch();
  try {
    const reply = await connection.call(CommandType.MESSAGE, send.data, signal);
    connection.progressed = true;
    return cursorOf(reply);
  } catch (error) {
    // The server may have failed after it had stored the message.
    if (hasCode(error, Code.Internal) || error instanceof OutcomeUnknownError) send.inDoubtFor ??= elapsed;
    throw error;
  }
}

/** The server may have forgotten a message's ID, so a repeat could be stored twice. */
export class DedupeWindowError extends HoldfastError {
  constructor() {
    super("the server's dedupe window has passed without an acknowledgement");
  }
}

/** Whether the server still knows an ID of this age. It allows a tenth of the window for a repeat to reach the store. */
export function isWithinDedupeWindow(connection: Connection, age: number): boolean {
  const window = 1000 * ((connection.loginReply?.dedupeSeconds ?? 0) || DEFAULT_DEDUPE_SECONDS);
  return age >= 0 && age < window * 0.9;
}

/** Starts timing by two clocks: the monotonic one stands still in sleep, and the wall clock can be set back. */
export function stopwatch(): () => number {
  const [wall, monotonic] = [Date.now(), performance.now()];
  return () => Math.max(Date.now() - wall, performance.now() - monotonic);
}
