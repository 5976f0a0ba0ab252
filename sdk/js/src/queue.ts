import { isInbox } from "./gate.js";
import type { Command } from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Stream } from "./types.js";

/** How long tasks may run before the event loop gets a turn. */
const SLICE_MS = 10;

export interface Task {
  /** Must not throw. */
  run: () => void | Promise<void>;
  /** About how much memory the task holds. */
  bytes?: number;
  /** The task runs after the earlier ones of this stream. One without a stream runs before all that have one. */
  stream?: Stream;
  /** The entry that the task would commit, which an earlier task may take into its batch. */
  entry?: Command | undefined;
}

/** The waiting tasks of one stream, of which there is at least one. */
interface Backlog {
  readonly tasks: Task[];
  bytes: number;
}

/**
 * What the application has yet to see. Tasks run one at a time, so a read of the store never overtakes a commit.
 * Streams take turns, a task each. The inbox has every other turn, or a direct message would wait for hundreds of
 * groups.
 */
export class ReceiveQueue {
  /** The bytes that the waiting tasks hold. */
  bytes = 0;
  /** Each stream's tasks, in the order of the streams' next turns. */
  readonly #backlogs = new Map<Stream | undefined, Backlog>();
  #inbox: Stream | undefined;
  #inboxWasLast = false;
  #running: Promise<void> | undefined;
  #yielded = performance.now();

  /** How many streams have tasks that wait. */
  get streams(): number {
    return this.#backlogs.size;
  }

  /** The bytes that one stream's waiting tasks hold. */
  bytesOf(stream: Stream): number {
    return this.#backlogs.get(stream)?.bytes ?? 0;
  }

  /** Queues a task. It starts later, never inside this call. */
  push(task: Task): void {
    const { stream, bytes = 0 } = task;
    const backlog = this.#backlogs.get(stream) ?? { tasks: [], bytes: 0 };
    this.#backlogs.set(stream, backlog);
    backlog.tasks.push(task);
    backlog.bytes += bytes;
    this.bytes += bytes;
    if (stream && isInbox(stream)) this.#inbox = stream;
    this.#running ??= Promise.resolve().then(() => this.#drain());
  }

  /** Removes a stream's next task and returns its entry, if it has one that the test accepts. */
  takeEntry(stream: Stream, accepts: (entry: Command) => boolean): Command | undefined {
    const entry = this.#backlogs.get(stream)?.tasks[0]?.entry;
    return entry && accepts(entry) ? this.#shift(stream)?.entry : undefined;
  }

  /** Drops the waiting tasks of one stream. */
  drop(stream: Stream): void {
    this.bytes -= this.bytesOf(stream);
    this.#backlogs.delete(stream);
  }

  clear(): void {
    this.bytes = 0;
    this.#backlogs.clear();
  }

  async idle(): Promise<void> {
    await this.#running;
  }

  /** The stream whose turn it is, or undefined for the tasks without a stream. */
  #next(): Stream | undefined {
    if (this.#backlogs.has(undefined)) return undefined;
    if (!this.#inboxWasLast && this.#backlogs.has(this.#inbox)) return this.#inbox;
    return this.#backlogs.keys().next().value;
  }

  #take(): Task | undefined {
    if (this.#backlogs.size === 0) return undefined;
    const stream = this.#next();
    this.#inboxWasLast = stream === this.#inbox;
    return this.#shift(stream);
  }

  /** Removes a stream's next task, and moves the stream to the end of the turns. */
  #shift(stream: Stream | undefined): Task | undefined {
    const backlog = this.#backlogs.get(stream);
    const task = backlog?.tasks.shift();
    if (!backlog || !task) return undefined;
    backlog.bytes -= task.bytes ?? 0;
    this.bytes -= task.bytes ?? 0;
    this.#backlogs.delete(stream);
    if (backlog.tasks.length > 0) this.#backlogs.set(stream, backlog);
    return task;
  }

  async #drain(): Promise<void> {
    for (let task; (task = this.#take());) {
      await task.run();
      // Let the event loop run. Otherwise a handler that is slow but never awaits would leave the backlog in the
      // browser's own queue of socket events, which has no bound.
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
