import { FatalError, HoldfastError, toError } from "../errors.js";
import { sameCursor } from "../gate.js";
import type { Store } from "../options.js";
import type { Cursor, Update } from "../types.js";
import { completionOf, resultOf } from "./promises.js";

const CURSORS = "holdfast-cursors";

export interface IndexedDBStoreOptions<WithEvents extends boolean = boolean> {
  /** The database. Give each user one of their own. */
  name: string;
  /** Raise it when `upgrade` changes. The default is 1. */
  version?: number | undefined;
  /** Creates or changes the application's object stores. */
  upgrade?: ((db: IDBDatabase, oldVersion: number, transaction: IDBTransaction) => void) | undefined;
  /**
   * Writes an update in the transaction that saves its cursor, which spans all the object stores. It cannot be async,
   * as a transaction does not outlast an `await`; to write what depends on a read, use the request's `onsuccess`.
   */
  apply?: ((update: Update<WithEvents>, transaction: IDBTransaction) => void) | undefined;
  /**
   * Writes several entries of one stream in one transaction, which makes a backlog much faster. It is not `apply` in a
   * loop unless you make it so, because there a read would not see what the `onsuccess` of the entry before writes.
   */
  applyBatch?: ((updates: readonly Update<WithEvents>[], transaction: IDBTransaction) => void) | undefined;
  /**
   * Several tabs use the database at once. An entry that another has written then counts as committed, so every tab
   * hears `committed` and none is interrupted. Either way, each update is applied once.
   */
  shared?: boolean | undefined;
}

type ApplyBatch<WithEvents extends boolean> = (
  updates: readonly Update<WithEvents>[],
  transaction: IDBTransaction,
) => unknown;

/**
 * Keeps cursors in IndexedDB, in the same transaction as the application's own data. For a client with the option
 * `events`, call `open<true>`.
 */
export class IndexedDBStore<WithEvents extends boolean = boolean> implements Store<WithEvents> {
  /** For the application's own reads. Close it after the client. */
  readonly db: IDBDatabase;
  /** It is there unless the options have `apply` without `applyBatch`. */
  readonly commitBatch?: (updates: readonly Update<WithEvents>[]) => Promise<void>;
  readonly #options: IndexedDBStoreOptions<WithEvents>;

  private constructor(db: IDBDatabase, options: IndexedDBStoreOptions<WithEvents>) {
    this.db = db;
    this.#options = options;
    if (options.applyBatch ?? !options.apply) this.commitBatch = (updates) => this.#commit(updates, options.applyBatch);
  }

  static async open<WithEvents extends boolean = boolean>(
    options: IndexedDBStoreOptions<WithEvents>,
  ): Promise<IndexedDBStore<WithEvents>> {
    const { name, version = 1, upgrade, apply, applyBatch } = options;
    if (applyBatch && !apply) throw new TypeError("applyBatch needs apply beside it, for a lone update");
    const request = indexedDB.open(name, version);
    request.onupgradeneeded = ({ oldVersion }) => {
      const { result: db, transaction } = request;
      if (!db.objectStoreNames.contains(CURSORS)) db.createObjectStore(CURSORS, { keyPath: "stream" });
      if (transaction) upgrade?.(db, oldVersion, transaction);
    };
    const db = await resultOf(request);
    if (!db.objectStoreNames.contains(CURSORS)) {
      db.close();
      throw new HoldfastError("the database has no place for cursors yet; raise its version");
    }
    db.onversionchange = () => db.close(); // Otherwise an upgrade in another tab would wait for ever.
    return new IndexedDBStore(db, { ...options });
  }

  async cursors(): Promise<Cursor[]> {
    return resultOf(this.#begin([CURSORS], "readonly").objectStore(CURSORS).getAll() as IDBRequest<Cursor[]>);
  }

  commit(update: Update<WithEvents>): Promise<void> {
    return this.#commit([update], (_, transaction) => this.#options.apply?.(update, transaction));
  }

  #commit(updates: readonly Update<WithEvents>[], apply: ApplyBatch<WithEvents> | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const transaction = this.#begin([...this.db.objectStoreNames], "readwrite");
      completionOf(transaction).then(resolve, reject);
      const cursors = transaction.objectStore(CURSORS);
      const stored = cursors.get(updates[0]?.cursor.stream ?? "") as IDBRequest<Cursor | undefined>;
      stored.onsuccess = () => {
        try {
          const fresh = this.#options.shared ? updates.filter((update) => !covers(stored.result, update)) : updates;
          const [first, last] = [fresh[0], fresh.at(-1)];
          if (!first || !last) return;
          // Failing makes the client read the cursor again, so tabs that share a database apply each update once.
          if (!sameCursor(stored.result, first.previous)) throw new HoldfastError("another client moved the cursor");
          cursors.put(last.cursor);
          const result = apply?.(fresh, transaction);
          if (result instanceof Promise) {
            result.catch(() => undefined); // Its later writes will fail, which the error below already reports.
            throw new FatalError("apply must not be async: the transaction would end at its first await");
          }
        } catch (error) {
          reject(toError(error));
          transaction.abort();
        }
      };
    });
  }

  #begin(names: string[], mode: IDBTransactionMode): IDBTransaction {
    try {
      return this.db.transaction(names, mode);
    } catch (cause) {
      throw new FatalError("the database is closed; another tab may have upgraded or deleted it", { cause });
    }
  }
}

/** Whether a stored cursor shows that another client has committed the update. */
function covers(
  stored: Cursor | undefined,
  { kind, cursor, previous }: Pick<Update<true>, "kind" | "cursor" | "previous">,
): boolean {
  if (sameCursor(stored, previous)) return false; // A snapshot may be at the very cursor that it follows.

  return sameCursor(stored, cursor) || (kind !== "begin" && stored?.epoch === cursor.epoch && stored.seq > cursor.seq);
}
