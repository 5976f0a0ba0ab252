import type { SharedOutboxStore } from "../outbox/types.js";
import { completionOf, resultOf } from "./promises.js";

const MESSAGES = "holdfast-outbox";

/** Keeps an outbox in a database of its own, which all tabs share. Making one does no I/O, so a server may do that too. */
export class IndexedDBOutboxStore implements SharedOutboxStore {
  readonly #name: string;
  /** Tells this store's own notices of changes from those of others. */
  readonly #id = Math.random();
  #db: Promise<IDBDatabase> | undefined;

  /** `name` is the database's. Give each user one of their own. */
  constructor(name: string) {
    this.#name = name;
  }

  async load(): Promise<[string, string][]> {
    const messages = await this.#begin("readonly");
    const [keys, values] = await Promise.all([resultOf(messages.getAllKeys()), resultOf(messages.getAll())]);
    return keys.map((key, i) => [key, values[i]] as [string, string]);
  }

  async get(key: string): Promise<string | undefined> {
    return resultOf((await this.#begin("readonly")).get(key) as IDBRequest<string | undefined>);
  }

  put(key: string, value: string): Promise<void> {
    return this.#change(key, (messages) => messages.put(value, key));
  }

  delete(key: string): Promise<void> {
    return this.#change(key, (messages) => messages.delete(key));
  }

  subscribe(listener: (key: string) => void): () => void {
    const channel = this.#channel();
    channel.onmessage = ({ data }: MessageEvent<{ from: number; key: string }>) => {
      if (data.from !== this.#id) listener(data.key);
    };
    return () => channel.close();
  }

  async #change(key: string, write: (messages: IDBObjectStore) => void): Promise<void> {
    const messages = await this.#begin("readwrite");
    write(messages);
    await completionOf(messages.transaction);
    const channel = this.#channel();
    channel.postMessage({ from: this.#id, key });
    channel.close();
  }

  #channel(): BroadcastChannel {
    return new BroadcastChannel(`holdfast-outbox:${this.#name}`);
  }

  async #begin(mode: IDBTransactionMode): Promise<IDBObjectStore> {
    const db = await (this.#db ??= this.#open().catch((error: unknown) => {
      this.#db = undefined;
      throw error;
    }));
    // The time of an attempt must be on disk before the attempt, or a loss of power could lead to a second copy.
    return db.transaction(MESSAGES, mode, { durability: "strict" }).objectStore(MESSAGES);
  }

  async #open(): Promise<IDBDatabase> {
    const request = indexedDB.open(this.#name, 1);
    request.onupgradeneeded = () => request.result.createObjectStore(MESSAGES);
    const db = await resultOf(request);
    // Make way for whoever deletes the database, as at a sign-out, and open it anew if it is used again.
    db.onversionchange = db.onclose = () => {
      db.close();
      this.#db = undefined;
    };
    return db;
  }
}
