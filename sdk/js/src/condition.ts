import { toError } from "./errors.js";

/** The longest delay that `setTimeout` takes. With a longer one it fires at once. */
const MAX_TIMEOUT = 2 ** 31 - 1;

export type Test<T> = () => T | undefined | false;

/**
 * A client's condition variable. Every wait is a test of shared state, and whoever changes that state calls `notify`,
 * which runs the tests again. So a wait cannot miss its wake-up, and it removes its timer and listener when it ends.
 */
export class Condition {
  readonly #checks = new Set<() => void>();

  notify(): void {
    for (const check of this.#checks) check();
  }

  /** Resolves with the test's first truthy result, and rejects if the test throws or the signal aborts. */
  until<T>(test: Test<T>, signal?: AbortSignal): Promise<T> {
    return this.within(Infinity, test, signal) as Promise<T>;
  }

  /** As `until`, but resolves with undefined after so many milliseconds. */
  within<T>(ms: number, test: Test<T>, signal?: AbortSignal): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const finish = <V>(settle: (value: V) => void, value: V) => {
        this.#checks.delete(check);
        signal?.removeEventListener("abort", check);
        clearTimeout(timer);
        settle(value);
      };
      const check = () => {
        try {
          const result = test();
          if (result) finish(resolve, result);
          else signal?.throwIfAborted();
        } catch (error) {
          finish(reject, error);
        }
      };
      const timer = ms < Infinity ? setTimeout(() => finish(resolve, undefined), Math.min(ms, MAX_TIMEOUT)) : undefined;
      this.#checks.add(check);
      signal?.addEventListener("abort", check);
      check();
    });
  }

  /** Turns a promise into a test, which gives `{ value }` or throws once the promise has settled. */
  watch<T>(promise: Promise<T>): () => { value: T } | undefined {
    let result: { value: T } | undefined;
    let failure: Error | undefined;
    void promise
      .then(
        (value) => (result = { value }),
        (error: unknown) => (failure = toError(error)),
      )
      .then(() => this.notify());
    return () => {
      if (failure) throw failure;
      return result;
    };
  }
}
