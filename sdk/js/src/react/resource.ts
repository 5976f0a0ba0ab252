import { useSyncExternalStore } from "react";
import type { Live } from "../conversations/types.js";
import { toError } from "../errors.js";

export interface ResourceState<Snapshot> {
  /** Undefined until the resource is open. */
  readonly snapshot?: Snapshot;
  /** Why it could not be opened. */
  readonly error?: Error;
}

const NOT_OPEN = Object.freeze({});

/**
 * Something live that is open for as long as a component subscribes to it. Making one has no effect, so React may make
 * and discard it in any render, and may subscribe, unsubscribe and subscribe again, as strict mode does.
 */
export class Resource<Snapshot, Opened extends Live<Snapshot> = Live<Snapshot>> {
  readonly #open: (signal: AbortSignal) => Opened | Promise<Opened>;
  readonly #listeners = new Set<() => void>();
  #state: ResourceState<Snapshot> = NOT_OPEN;
  #current: { opened: Promise<Opened>; closing: AbortController } | undefined;

  /** `open` should fail once the signal has aborted. */
  constructor(open: (signal: AbortSignal) => Opened | Promise<Opened>) {
    this.#open = open;
  }

  readonly getState = (): ResourceState<Snapshot> => this.#state;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    this.#current ??= this.#start();
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size === 0) this.#stop();
    };
  };

  /** Runs a call once the resource is open, and keeps it open meanwhile. */
  async use<T>(call: (opened: Opened) => Promise<T>): Promise<T> {
    const unsubscribe = this.subscribe(() => undefined);
    try {
      return await call(await (this.#current ??= this.#start()).opened);
    } finally {
      unsubscribe();
    }
  }

  /** Opens it again, if opening has failed. */
  readonly reopen = (): void => {
    if (!this.#state.error) return;
    this.#stop();
    this.#current = this.#start();
    this.#set(NOT_OPEN);
  };

  #start(): { opened: Promise<Opened>; closing: AbortController } {
    const closing = new AbortController();
    const { signal } = closing;
    // It opens in a microtask, by when strict mode has ended its first subscription. So that one costs no command.
    const opened = Promise.resolve().then(async () => {
      signal.throwIfAborted();
      const live = await this.#open(signal);
      if (signal.aborted) live.close();
      signal.throwIfAborted();
      signal.addEventListener("abort", () => live.close());
      live.subscribe((snapshot) => this.#set({ snapshot }));
      this.#set({ snapshot: live.getSnapshot() });
      return live;
    });
    opened.catch((error: unknown) => signal.aborted || this.#set({ error: toError(error) }));
    return { opened, closing };
  }

  #stop(): void {
    this.#current?.closing.abort();
    this.#current = undefined;
    this.#state = NOT_OPEN;
  }

  #set(state: ResourceState<Snapshot>): void {
    this.#state = state;
    for (const listener of [...this.#listeners]) listener();
  }
}

export function useResource<Snapshot>(
  resource: Pick<Resource<Snapshot>, "subscribe" | "getState">,
): ResourceState<Snapshot> {
  return useSyncExternalStore(resource.subscribe, resource.getState, () => NOT_OPEN);
}
