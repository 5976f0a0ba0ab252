import type { Live } from "../conversations/types.js";
import type { Cursor, Draft, MessageRef, Stream } from "../types.js";

/** Where an outbox keeps its unsent messages: a text under each message's ID. Give each user a store of their own. */
export interface OutboxStore {
  /** Every key with its value, in any order. */
  load(): Iterable<readonly [string, string]> | Promise<Iterable<readonly [string, string]>>;
  /** Adds or replaces a value. It must be durable by the time that this is done. */
  put(key: string, value: string): unknown;
  /** Removes a key, if it is there. */
  delete(key: string): unknown;
}

/** A store that several outboxes use at once, as tabs do. Each then shows the others' messages, and sends those that are left. */
export interface SharedOutboxStore extends OutboxStore {
  get(key: string): Promise<string | undefined>;
  /** Adds a listener for the keys that others have changed, and returns the function that removes it. */
  subscribe(listener: (key: string) => void): () => void;
}

/** A message in an outbox. Once it is stored, it has the same `id` in a timeline. */
export interface OutboxMessage {
  readonly id: string;
  readonly to: Stream;
  readonly content: string;
  readonly extra: Uint8Array;
  readonly type: number;
  readonly replyTo: MessageRef | undefined;
  readonly createdAt: Date;
  readonly status: "sending" | "sent" | "failed";
  /** Why it has failed. After an `OutcomeUnknownError` it may have been stored all the same. */
  readonly error: Error | undefined;
  /** Where a sent message is stored, unless the sender's own history no longer has it. */
  readonly cursor: Cursor | undefined;
}

export interface OutboxSnapshot {
  /** In the order in which they are sent. A sent one stays until its own copy has been committed. */
  readonly messages: readonly OutboxMessage[];
}

/** Messages that are sent even if the page is reloaded or the process restarts, and are never stored twice. */
export interface Outbox extends Live<OutboxSnapshot> {
  /** Saves a message, and returns its ID without waiting for the server. If this fails, the message is not sent. */
  readonly send: (draft: Draft) => Promise<string>;
  /** Sends a failed message again, after the others of its conversation. */
  readonly retry: (id: string) => Promise<void>;
  /** Removes a message that has failed, or that has not been attempted. */
  readonly discard: (id: string) => Promise<void>;
}
