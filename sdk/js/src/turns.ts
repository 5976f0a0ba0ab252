import { Code, RefusedError } from "./errors.js";

/** Runs calls one at a time for each conversation, in the order in which they were made, so none overtakes a retry. */
export class Turns {
  /** For each conversation, how to start each of its calls. The first is running. */
  readonly #queues = new Map<string, Set<() => void>>();
  readonly #limit: number;
  readonly #noun: string;
  #size = 0;

  /** Beyond `limit` calls in all, the next is refused with an error that names them by `noun`. */
  constructor(limit: number, noun: string) {
    this.#limit = limit;
    this.#noun = noun;
  }

  /** Runs the call in its turn. If the signal aborts before that, the call never runs. */
  async run<T>(conversation: string, call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    if (this.#size >= this.#limit) {
      throw new RefusedError(Code.ResourceExhausted, `${this.#limit} ${this.#noun} are waiting`);
    }
    const queue = this.#queues.get(conversation) ?? new Set();
    let start!: () => void;
    const turn = new Promise<void>((resolve) => (start = resolve));
    this.#queues.set(conversation, queue.add(start));
    this.#size++;
    signal?.addEventListener("abort", start);
    if (queue.size === 1) start();
    try {
      await turn;
      signal?.throwIfAborted();
      return await call();
    } finally {
      signal?.removeEventListener("abort", start);
      queue.delete(start);
      this.#size--;
      const startFirst = queue.values().next().value;
      if (startFirst) startFirst();
      else this.#queues.delete(conversation);
    }
  }
}
