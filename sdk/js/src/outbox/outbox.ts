import { create, equals, fromBinary } from "@bufbuild/protobuf";
import type { Commands } from "../conversations/commands.js";
import { callListeners } from "../emitter.js";
import { ClosedError, Code, HoldfastError, invalid, RefusedError, toError } from "../errors.js";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "../manager.js";
import type { Draft, Stream } from "../types.js";
import { encodeDraft } from "../wire.js";
import { Delivery } from "./delivery.js";
import { decodeRecord, encodeRecord, failureFields, type OutboxRecord, toOutboxMessage } from "./record.js";
import type { Outbox, OutboxMessage, OutboxSnapshot, OutboxStore, SharedOutboxStore } from "./types.js";

const MAX_UNSENT = 1000;
const MAX_UNSENT_BYTES = 16 << 20;
const MAX_SENT = 100;
/** How long another tab has to send its own message, at least, before this one does. It is up to twice as long. */
const OTHER_TAB_MS = 2000;

interface Item {
  record: OutboxRecord;
  /** The record as this outbox last read or wrote it. */
  value: string;
  message: OutboxMessage;
  readonly delivery: Delivery;
  /** Another outbox on the same store changed it last. */
  readonly foreign: boolean;
  /** When this client last logged in, or another outbox last changed a message of the same conversation. */
  quietSince: number;
  /** Aborts when the item is removed or replaced. */
  readonly removed: AbortController;
}

/** The outbox: its messages, their records in the store, and for each conversation a loop that sends them in order. */
export class StoredOutbox implements Outbox {
  readonly #manager: Manager;
  readonly #commands: Commands;
  readonly #store: OutboxStore;
  readonly #shared: SharedOutboxStore | undefined;
  readonly #items = new Map<string, Item>();
  /** The conversations whose loop is running. */
  readonly #sending = new Set<Stream>();
  readonly #listeners = new Set<(snapshot: OutboxSnapshot) => void>();
  readonly #unsubscribes: (() => void)[] = [];
  #snapshot: OutboxSnapshot = { messages: [] };
  /** The end of the store's operations. They take turns, so that they take effect in order. */
  #storeIdle: Promise<unknown> = Promise.resolve();

  /** It differs from tab to tab, so that one of them goes first. */
  readonly #patience = OTHER_TAB_MS * (1 + Math.random());
  #closed = false;

  constructor(manager: Manager, commands: Commands, store: OutboxStore | SharedOutboxStore) {
    this.#manager = manager;
    this.#commands = commands;
    this.#store = store;
    this.#shared = "subscribe" in store ? store : undefined;
  }

  /** Reads the store, and starts to send what it has. */
  async open(signal?: AbortSignal): Promise<this> {
    let user = this.#manager.userId;
    this.#unsubscribes.push(
      this.#manager.events.on("committed", () => this.#dropDelivered()),
      this.#manager.events.on("stream", () => this.#dropDelivered()),
      this.#manager.events.on("state", (state) => {
        if (state.status === "connected") for (const item of this.#items.values()) item.quietSince = performance.now();
        // After an account has been switched, a token can be another user's, as whom nothing here may be sent.
        const switched = state.status === "connected" && (user ??= state.userId) !== state.userId;
        if (switched || state.status === "closed") this.close();
      }),
    );
    // A change that cannot be read now is read before this outbox attempts the message, or when the next is opened.
    const reread = (key: string) => void this.#withStore(() => this.#reread(key)).catch(() => undefined);
    if (this.#shared) this.#unsubscribes.push(this.#shared.subscribe(reread));
    try {
      await this.#withStore(async () => {
        const stored = await this.#store.load();
        signal?.throwIfAborted();
        this.#throwIfClosed();
        for (const [key, value] of stored) this.#add(decodeRecord(key, value), value);
        this.#changed();
      });
    } catch (error) {
      this.close();
      throw error;
    }
    return this;
  }

  readonly getSnapshot = (): OutboxSnapshot => this.#snapshot;

  readonly subscribe = (listener: (snapshot: OutboxSnapshot) => void): (() => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  readonly close = (): void => {
    this.#closed = true;
    this.#listeners.clear();
    for (const unsubscribe of this.#unsubscribes.splice(0)) unsubscribe();
    for (const id of this.#items.keys()) this.#remove(id);
  };

  readonly send = async (draft: Draft): Promise<string> => {
    this.#throwIfClosed();
    const message = fromBinary(pb.MessageCommandSchema, encodeDraft(draft, false));
    const fields = { position: this.#nextPosition(), createdAt: BigInt(Date.now()) };
    const record = { ...create(pb.OutboxRecordSchema, fields), message };
    const value = encodeRecord(record);
    const unsent = [...this.#items.values()].filter((item) => item.message.status !== "sent");
    const same = unsent.find((item) => item.message.id === message.uuid)?.record.message;
    if (same && equals(pb.MessageCommandSchema, same, message)) return same.uuid;
    if (same) throw invalid("the outbox has a different message with this ID");
    const bytes = unsent.reduce((sum, item) => sum + item.value.length, value.length) * (3 / 4);
    if (unsent.length >= MAX_UNSENT || bytes > MAX_UNSENT_BYTES) {
      throw new RefusedError(Code.ResourceExhausted, "the outbox is full");
    }
    await this.#replace(record, undefined);
    return message.uuid;
  };

  readonly retry = async (id: string): Promise<void> => {
    const item = this.#find(id);
    if (item.message.status !== "failed") return;
    await this.#replace({ ...item.record, position: this.#nextPosition(), failed: false, code: 0, msg: "" }, item);
  };

  readonly discard = async (id: string): Promise<void> => {
    const item = this.#find(id);
    if (item.message.status !== "failed" && item.delivery.inDoubt) {
      throw new RefusedError(Code.FailedPrecondition, "the message has been sent, or is on its way");
    }
    this.#remove(id);
    try {
      await this.#withStore(() => this.#store.delete(id));
    } catch (error) {
      this.#add(item.record, item.value);
      throw error;
    } finally {
      this.#changed();
    }
  };

  /** Shows a record at once, and saves it. If that fails, the earlier item comes back before anything is sent. */
  async #replace(record: OutboxRecord, earlier: Item | undefined): Promise<void> {
    const id = record.message.uuid;
    const { value } = this.#add(record, encodeRecord(record));
    const saved = this.#withStore(async () => {
      try {
        await this.#store.put(id, value);
      } catch (error) {
        if (earlier) this.#add(earlier.record, earlier.value);
        else this.#remove(id);
        this.#changed();
        throw error;
      }
    });
    this.#changed();
    await saved;
  }

  /** Sends a conversation's messages until none is left. */
  async #sendAll(to: Stream): Promise<void> {
    const next = () => this.#inOrder().find(({ message }) => message.to === to && message.status === "sending");
    this.#sending.add(to);
    for (let item; (item = next());) await this.#sendOne(item);
    this.#sending.delete(to);
  }

  async #sendOne(item: Item): Promise<void> {
    const { id } = item.message;
    const { signal } = item.removed;
    try {
      await this.#storeIdle;
      if (item.foreign) {
        await this.#waitForOtherTabs(item);
      }
      const cursor = await item.delivery.run(() => this.#saveAttempt(item), signal);
      if (signal.aborted) return;
      item.message = Object.freeze({ ...item.message, status: "sent", cursor });
      // If the record stays, the next outbox asks the server about it.
      this.#withStore(() => this.#store.delete(id)).catch(() => undefined);
    } catch (error) {
      if (error instanceof ClosedError) this.close();
      // Another tab's attempt may have fared better, and its record must not be overwritten.
      await this.#withStore(() => this.#reread(id)).catch(() => undefined);
      if (signal.aborted) return;
      const attemptedAt = item.delivery.inDoubt ? item.record.attemptedAt : 0n;
      const record = { ...item.record, attemptedAt, ...failureFields(toError(error)) };
      const { value } = this.#add(record, encodeRecord(record));
      // If the failure is not saved, the next outbox tries the message again.
      this.#withStore(() => this.#store.put(id, value)).catch(() => undefined);
    }
    this.#changed();
    this.#dropDelivered();
  }

  /** Waits until the other tabs have had a connection for a while, and have made no progress. */
  async #waitForOtherTabs(item: Item): Promise<void> {
    const { signal } = item.removed;
    for (;;) {
      await this.#manager.online(signal);
      const left = item.quietSince + this.#patience - performance.now();
      if (left <= 0) return;
      await this.#manager.condition.within(left, () => undefined, signal);
    }
  }

  /** Saves the time of an attempt that is about to be made, unless another tab has changed the message. */
  #saveAttempt(item: Item): Promise<void> {
    const record = { ...item.record, attemptedAt: BigInt(Date.now()) };
    const value = encodeRecord(record);
    return this.#withStore(async () => {
      await this.#reread(item.message.id);
      item.removed.signal.throwIfAborted();
      await this.#store.put(item.message.id, value);
      Object.assign(item, { record, value });
    });
  }

  /** Takes over what another tab has stored under a key. */
  async #reread(key: string): Promise<void> {
    if (!this.#shared) return;
    const before = this.#items.get(key);
    const value = await this.#shared.get(key);
    // An item that has been replaced meanwhile is about to be written.
    const item = this.#items.get(key);
    if (item !== before || item?.value === value || item?.message.status === "sent") return;
    for (const other of this.#items.values())
      if (other.message.to === item?.message.to) other.quietSince = performance.now();
    if (value === undefined) this.#remove(key);
    else this.#add(decodeRecord(key, value), value, true);
    this.#changed();
  }

  /** Stops listing the sent messages whose own copies have been committed or never will be, and the oldest beyond the limit. */
  #dropDelivered(): void {
    const sent = this.#snapshot.messages.filter(({ status }) => status === "sent");
    const dropped = sent.filter(({ cursor }, i) => {
      if (!cursor || i < sent.length - MAX_SENT) return true;
      return !this.#manager.receiver.awaits(cursor);
    });
    for (const { id } of dropped) this.#remove(id);
    if (dropped.length > 0) this.#changed();
  }

  #add(record: OutboxRecord, value: string, foreign = false): Item {
    const message = toOutboxMessage(record);
    const delivery = new Delivery(this.#manager, this.#commands, message.to, record);
    const item = {
      record,
      value,
      message,
      delivery,
      foreign,
      quietSince: performance.now(),
      removed: new AbortController(),
    };
    this.#remove(message.id);
    if (!this.#closed) this.#items.set(message.id, item);
    return item;
  }

  #remove(id: string): void {
    this.#items.get(id)?.removed.abort();
    this.#items.delete(id);
  }

  /** Publishes a snapshot, and starts the loops that have work. */
  #changed(): void {
    if (this.#closed) return;
    const messages = Object.freeze(this.#inOrder().map(({ message }) => message));
    this.#snapshot = Object.freeze({ messages });
    for (const { to, status } of messages) if (status === "sending" && !this.#sending.has(to)) void this.#sendAll(to);
    callListeners(this.#listeners, this.#snapshot);
  }

  #inOrder(): Item[] {
    return [...this.#items.values()].sort((a, b) => Number(a.record.position - b.record.position));
  }

  #nextPosition(): bigint {
    const [now, last] = [BigInt(Date.now()), this.#inOrder().at(-1)?.record.position ?? 0n];
    return now > last ? now : last + 1n;
  }

  #find(id: string): Item {
    this.#throwIfClosed();
    const item = this.#items.get(id);
    if (!item) throw new RefusedError(Code.NotFound, "the outbox has no message with this ID");
    return item;
  }

  #withStore(operation: () => unknown): Promise<void> {
    const done = this.#storeIdle.then(async () => {
      await operation();
    });
    this.#storeIdle = done.catch(() => undefined);
    return done;
  }

  #throwIfClosed(): void {
    this.#manager.throwIfClosed();
    if (this.#closed) throw new HoldfastError("the outbox is closed");
  }
}

/** A store for an outbox that need not outlive its page or process. */
export function memoryOutboxStore(): OutboxStore {
  const values = new Map<string, string>();
  return { load: () => values, put: (key, value) => values.set(key, value), delete: (key) => values.delete(key) };
}
