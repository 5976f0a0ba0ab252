import { FatalError, HoldfastError, toError } from "./errors.js";
import { sameCursor } from "./gate.js";
import type { Store } from "./options.js";
import type { Cursor, Update } from "./types.js";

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
}

/**
 * Keeps cursors in IndexedDB, in the same transaction as the application's own data. For a client with the option
 * `events`, call `open<true>`.
 */
export class IndexedDBStore<WithEvents extends boolean = boolean> implements Store<WithEvents> {
  /** For the application's own reads. Close it after the client. */
  readonly db: IDBDatabase;
  readonly #apply: ((update: Update<WithEvents>, transaction: IDBTransaction) => unknown) | undefined;

  private constructor(db: IDBDatabase, apply: IndexedDBStoreOptions<WithEvents>["apply"]) {
    this.db = db;
    this.#apply = apply;
  }

  static async open<WithEvents extends boolean = boolean>({
    name,
    version = 1,
    upgrade,
    apply,
  }: IndexedDBStoreOptions<WithEvents>): Promise<IndexedDBStore<WithEvents>> {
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
    return new IndexedDBStore(db, apply);
  }

  async cursors(): Promise<Cursor[]> {
    return resultOf(this.#begin([CURSORS], "readonly").objectStore(CURSORS).getAll() as IDBRequest<Cursor[]>);
  }

  commit(update: Update<WithEvents>): Promise<void> {
    return new Promise((resolve, reject) => {
      const transaction = this.#begin([...this.db.objectStoreNames], "readwrite");
      transaction.oncomplete = () => resolve();
      transaction.onabort = () => reject(transaction.error ?? new HoldfastError("the transaction was aborted"));
      const cursors = transaction.objectStore(CURSORS);
      const stored = cursors.get(update.cursor.stream) as IDBRequest<Cursor | undefined>;
      stored.onsuccess = () => {
        try {
          // Failing makes the client read the cursor again, so tabs that share a database apply each update once.
          if (!sameCursor(stored.result, update.previous)) throw new HoldfastError("another client moved the cursor");
          cursors.put(update.cursor);
          const result = this.#apply?.(update, transaction);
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

function resultOf<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(toError(request.error));
  });
}
