import type { Stream } from "./types.js";

/** How long tasks may run before the event loop gets a turn. */
const SLICE_MS = 10;

export interface Task {
  /** Must not throw. */
  run: () => void | Promise<void>;
  /** About how much memory the task holds. */
  bytes?: number;
  /** The task is dropped when this stream restarts. */
  stream?: Stream;
}

/** What the application has yet to see. Tasks run one at a time, so a read of the store never overtakes a commit. */
export class Queue {
  /** Held by the tasks that wait. */
  bytes = 0;
  #tasks: Task[] = [];
  #running: Promise<void> | undefined;
  #yielded = performance.now();

  /** The task starts later, never inside this call. */
  push(task: Task): void {
    this.#tasks.push(task);
    this.bytes += task.bytes ?? 0;
    this.#running ??= Promise.resolve().then(() => this.#drain());
  }

  /** Drops the waiting tasks of one stream, or all. */
  clear(stream?: Stream): void {
    this.#tasks = stream ? this.#tasks.filter((task) => task.stream !== stream) : [];
    this.bytes = this.#tasks.reduce((sum, task) => sum + (task.bytes ?? 0), 0);
  }

  async idle(): Promise<void> {
    await this.#running;
  }

  async #drain(): Promise<void> {
    for (let task; (task = this.#tasks.shift());) {
      this.bytes -= task.bytes ?? 0;
      await task.run();
      // Without this, a handler that is slow but never waits would leave the backlog in the browser's own queue of
      // socket events, which has no bound.
      if (performance.now() - this.#yielded > SLICE_MS) {
        await nextTurn();
        this.#yielded = performance.now();
      }
    }
    this.#running = undefined;
  }
}

/** Resolves after the events that are already waiting. A hidden tab would throttle a timer, but not a message. */
function nextTurn(): Promise<void> {
  if (typeof MessageChannel === "undefined") return new Promise((resolve) => setTimeout(resolve));
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(undefined);
  });
}
