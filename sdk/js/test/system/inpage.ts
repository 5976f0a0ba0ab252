// The application that browser.test.ts runs in a page.

import { Client } from "@holdfast-im/client";
import { IndexedDBStore } from "@holdfast-im/client/indexeddb";
import { sharedDial } from "@holdfast-im/client/tabs";

export type Behaviour =
  "sound" | "throws once" | "breaks a constraint once" | "is async" | "backs off for long" | "in tabs";

declare global {
  interface Window {
    log: string[];
    start(url: string, user: string, behaviour: Behaviour): Promise<void>;
    /** Starts a client whose handler keeps the thread busy. */
    startBusy(url: string): void;
    /** The contents of the messages in the database. */
    saved(): Promise<string[]>;
  }
}

window.log = [];
window.start = async (url, token, behaviour) => {
  let failed = false;
  const store = await IndexedDBStore.open({
    name: token,
    upgrade: (db) => db.createObjectStore("messages", { autoIncrement: true }),
    apply(update, transaction): unknown {
      if (update.kind !== "message") return undefined;
      const messages = transaction.objectStore("messages");
      messages.add(update.message.content);
      if (failed) return undefined;
      failed = true;
      if (behaviour === "throws once") throw new Error("a bug");
      if (behaviour === "breaks a constraint once") for (const value of ["x", "y"]) messages.add(value, "one key");
      return behaviour === "is async" && Promise.resolve();
    },
    shared: behaviour === "in tabs",
    applyBatch:
      behaviour === "in tabs"
        ? (updates, transaction) => {
            window.log.push("batch");
            const messages = transaction.objectStore("messages");
            for (const update of updates) if (update.kind === "message") messages.add(update.message.content);
          }
        : undefined,
  });
  window.saved = () =>
    new Promise((resolve) => {
      const request = store.db.transaction("messages").objectStore("messages").getAll() as IDBRequest<string[]>;
      request.onsuccess = () => resolve(request.result);
    });

  const minBackoff = behaviour === "backs off for long" ? 600_000 : 10;
  const tabs = behaviour === "in tabs" && { dial: sharedDial(token.replace("/stranger", "")), deviceId: "browser" };
  const client = new Client({ url, token, store, minBackoff, ...tabs });
  const note = ({ status, error }: { status: string; error?: Error }) =>
    window.log.push(error ? `${status}: ${error.message}` : status);
  client.on("state", note);
  client.on("stream", note);
  client.on("committed", ({ cursor }) => window.log.push(`committed ${cursor.seq}`));
  client.connect().catch(() => undefined);
};

window.startBusy = (url) => {
  const onUpdate = () => {
    for (const end = performance.now() + 20; performance.now() < end;);
  };
  void new Client({ url, token: "busy", bufferBytes: 10_000, onUpdate }).connect();
};
