import type { ClientEvents } from "./types.js";

type Events = ClientEvents<true>;
type Listener<K extends keyof Events> = (event: Events[K]) => void;

/** Calls a client's listeners. */
export class Emitter {
  readonly #listeners: { [K in keyof Events]: Set<Listener<K>> } = {
    state: new Set(),
    stream: new Set(),
    committed: new Set(),
    ephemeral: new Set(),
    presence: new Set(),
  };

  on<K extends keyof Events>(name: K, listener: Listener<K>): () => void {
    if (!Object.hasOwn(this.#listeners, name)) {
      throw new TypeError(`the events are ${Object.keys(this.#listeners).join(", ")}; messages go to onUpdate`);
    }
    this.#listeners[name].add(listener);
    return () => void this.#listeners[name].delete(listener);
  }

  /** Forgets the listeners. */
  close(): void {
    for (const listeners of Object.values(this.#listeners)) listeners.clear();
  }

  /** Returns whether anyone listened. */
  emit<K extends keyof Events>(name: K, event: Events[K]): boolean {
    const heard = this.#listeners[name].size > 0;
    callListeners(this.#listeners[name], event);
    return heard;
  }
}

/** Calls each listener. As with a DOM event, a listener's error is reported as uncaught. */
export function callListeners<T>(listeners: Iterable<(event: T) => void>, event: T): void {
  for (const listener of [...listeners]) {
    try {
      listener(event);
    } catch (error) {
      queueMicrotask(() => {
        throw error;
      });
    }
  }
}
