/**
 * Stores in a browser's IndexedDB: one for cursors and the application's data, and one for an outbox.
 *
 * @packageDocumentation
 */

export { IndexedDBOutboxStore } from "./outbox.js";
export { IndexedDBStore, type IndexedDBStoreOptions } from "./store.js";
