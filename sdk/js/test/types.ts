// Checks that the option `events` changes the types of only those programs that set it. `make lint` compiles this
// file, and nothing runs it.

import { Client, type ClientOptions, type Events, type Store, type Update } from "@holdfast-im/client";
import { IndexedDBStore } from "@holdfast-im/client/indexeddb";

declare const base: { url: string; token: string };
declare const flag: boolean;
declare const something: unknown;
declare const instance: InstanceType<typeof Client>;
declare const parameters: ConstructorParameters<typeof Client>;
declare function plain(update: { kind: "begin" | "message" | "membership" | "unknown" }): void;
declare function withEvents(update: Update<true>): void;

const store: Store = await IndexedDBStore.open({ name: "plain", apply: plain });
const client = new Client({ ...base, onUpdate: plain });
export const plainClients: Client[] = [client, instance, new Client(...parameters), new Client({ ...base, store })];
export const instances: InstanceType<typeof Client>[] = plainClients;
instance.on("committed", plain);
(await client.history("user:alice")).entries.forEach(plain);
if (something instanceof Client) something.on("committed", plain);

export class Subclass extends Client {
  constructor(options: ClientOptions) {
    super(options);
    this.on("committed", plain);
  }
}

export function on<K extends keyof Events>(name: K, listener: (event: Events[K]) => void): () => void {
  return client.on(name, listener);
}

const optedIn = new Client({ ...base, events: true, onUpdate: withEvents });
optedIn.on("committed", (update) => update.kind === "event" && update.event.conversation);
new Client({ ...base, events: true, store: await IndexedDBStore.open<true>({ name: "events", apply: withEvents }) });

// @ts-expect-error The listener does not take events.
optedIn.on("committed", plain);
// @ts-expect-error The handler does not take events.
new Client({ ...base, events: true, onUpdate: plain });
// @ts-expect-error The types could not follow the flag.
new Client({ ...base, events: flag });
// @ts-expect-error Its updates are not those of a plain client.
export const mistaken: Client = optedIn;
