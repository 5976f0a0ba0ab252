import { callListeners } from "../emitter.js";
import { HoldfastError, toError } from "../errors.js";
import type { Manager } from "../manager.js";
import type { Input, Machine } from "./machine.js";
import type { Live } from "./types.js";

type Snapshot<View> = View & { readonly error: Error | undefined };

/**
 * Keeps a list or a timeline up to date: it gives the machine what has been committed, makes the machine's requests,
 * and publishes snapshots. Replies do not wait in the receiver's queue, so a commit may wait for a load.
 */
export class LiveView<Request, Reply, View extends object> implements Live<Snapshot<View>> {
  readonly #manager: Manager;
  readonly #machine: Machine<Request, Reply> & { view(): View };
  readonly #ask: (request: Request, signal: AbortSignal) => Promise<Reply>;
  readonly #listeners = new Set<(snapshot: Snapshot<View>) => void>();
  readonly #closing = new AbortController();
  #snapshot: Snapshot<View>;
  /** The latest request's failure. Each is a new object, so that a wait can tell it from the one before. */
  #failure: { error: Error } | undefined;

  constructor(
    manager: Manager,
    machine: Machine<Request, Reply> & { view(): View },
    ask: (request: Request, signal: AbortSignal) => Promise<Reply>,
  ) {
    this.#manager = manager;
    this.#machine = machine;
    this.#ask = ask;
    this.#snapshot = nextSnapshot({ ...machine.view(), error: undefined });
  }

  readonly getSnapshot = (): Snapshot<View> => this.#snapshot;

  readonly subscribe = (listener: (snapshot: Snapshot<View>) => void): (() => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  readonly close = (): void => {
    this.#manager.receiver.observers.delete(this.#observe);
    this.#listeners.clear();
    this.#closing.abort(new HoldfastError("the list or timeline is closed"));
    this.#manager.condition.notify();
  };

  /** Starts, and waits for the first load. If that fails, the view is closed. */
  async open(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    this.#manager.receiver.observers.add(this.#observe);
    void this.#manager.start();
    void this.#run();
    try {
      await this.waitFor(() => this.#machine.loaded, signal);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Has the machine's requests made until the test passes. Throws if one fails first, or the view is closed. */
  async waitFor(test: () => boolean, signal?: AbortSignal): Promise<void> {
    const { condition } = this.#manager;
    const earlier = this.#failure;
    condition.notify();
    await condition.until(() => {
      this.#throwIfClosed();
      if (this.#failure && this.#failure !== earlier) throw this.#failure.error;
      return test();
    }, signal);
  }

  readonly #observe = (input: Input, bytes: number): void => {
    this.#machine.input(input, bytes);
    this.#publish();
  };

  async #run(): Promise<void> {
    const manager = this.#manager;
    const { signal } = this.#closing;
    try {
      for (let failures = 0; ;) {
        // A request is built only once it can be sent, as the machine keeps every input while one is in flight.
        const request = await manager.condition.until(() => {
          this.#throwIfClosed();
          return manager.current && this.#machine.request();
        });
        await this.#make(request);
        if (this.#failure) await manager.backOff(failures++, signal);
        else failures = 0;
      }
    } catch (error) {
      if (signal.aborted) return;
      this.#failure = { error: toError(error) }; // The client has closed.
      this.#publish();
      this.close();
    }
  }

  /** Makes a request and gives the machine its outcome. It throws only if the view or the client is closed. */
  async #make(request: Request): Promise<void> {
    const outcome = await this.#ask(request, this.#closing.signal).then(
      (reply) => ({ reply }),
      (error: unknown) => ({ error: toError(error) }),
    );
    this.#throwIfClosed();
    if ("reply" in outcome) this.#machine.reply(outcome.reply);
    else this.#machine.failed();
    this.#failure = "error" in outcome ? outcome : undefined;
    this.#publish();
  }

  /** Replaces the snapshot if anything in it is different, and wakes what waits on the machine. */
  #publish(): void {
    const previous = this.#snapshot;
    this.#snapshot = nextSnapshot({ ...this.#machine.view(), error: this.#failure?.error }, previous);
    if (this.#snapshot !== previous) callListeners(this.#listeners, this.#snapshot);
    this.#manager.condition.notify();
  }

  #throwIfClosed(): void {
    this.#manager.throwIfClosed();
    this.#closing.signal.throwIfAborted();
  }
}

/**
 * Makes a snapshot that shares the previous one's unchanged arrays, or returns the previous one if nothing has changed.
 * Arrays are frozen, so that an application's `reverse` or `sort` cannot change what the machine holds.
 */
function nextSnapshot<T extends object>(next: T, previous?: T): T {
  let changed = false;
  for (const name of Object.keys(next) as (keyof T)[]) {
    if (previous && isSame(next[name], previous[name])) next[name] = previous[name];
    else changed = true;
    if (Array.isArray(next[name])) Object.freeze(next[name]);
  }
  return previous && !changed ? previous : Object.freeze(next);
}

/** Whether two values are identical, or are arrays of identical items. */
function isSame(a: unknown, b: unknown): boolean {
  return a === b || (Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((x, i) => x === b[i]));
}
