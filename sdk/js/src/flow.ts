import { Code } from "./errors.js";
import { isInbox, isTopic } from "./gate.js";
import { CommandType } from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { ReceiveQueue } from "./queue.js";
import type { Stream } from "./types.js";

// The server runs 100 commands a second, in order. So with these two limits, a send waits at most 0.72 s behind the
// commands of flow control.
/** The most commands to pause a stream that await a reply. */
const MAX_PAUSING = 64;
/** The most commands to restart a stream that await a reply. Few, as each may bring a long backlog. */
const MAX_RESTARTING = 8;
/** The smallest buffer allowed. With less, the BEGINs of restarted streams could leave no room for their entries. */
const MIN_BUFFER_BYTES = 8 << 10;

/** What flow control needs of a connection. Each calls `onReply` once, unless the connection ends first. */
export interface Commands {
  /** Sends a PAUSE or an UNSUBSCRIBE. */
  stop(type: CommandType, stream: Stream, onReply: (code: number) => void): void;
  /** Subscribes again from the committed cursor. */
  restart(stream: Stream, onReply: () => void): void;
}

/** The state of a stream from when it is throttled or blocked until it is subscribed to again. */
interface Throttled {
  /** A command to stop it awaits its reply. */
  pausing: boolean;
  /** Its frames are discarded. Unless blocked, it is restarted once the application has seen those in the queue. */
  discarding: boolean;
}

/**
 * Flow control for one connection. A browser cannot stop reading its socket, and replies share it with deliveries. So
 * the server is asked to pause a stream, and the stream is restarted when the application has caught up with it.
 *
 * Pausing starts at an eighth of the buffer. The rest is for what arrives until the pauses take effect, which for
 * hundreds of streams takes seconds. Only what does not fit there is discarded, and so downloaded twice.
 */
export class FlowControl {
  readonly #queue: ReceiveQueue;
  readonly #commands: Commands;
  readonly #limit: number;
  readonly #highWater: number;
  readonly #throttled = new Map<Stream, Throttled>();
  /** The discarding streams whose queued frames the application has seen, in the order in which they restart. */
  readonly #drained = new Set<Stream>();
  #pausing = 0;
  #restarting = 0;
  #serverCanPause = true;

  constructor(queue: ReceiveQueue, bufferBytes: number, commands: Commands) {
    this.#queue = queue;
    this.#commands = commands;
    this.#limit = Math.max(bufferBytes, MIN_BUFFER_BYTES);
    this.#highWater = this.#limit / 8;
  }

  /** Decides whether a frame goes into the queue, and pauses its stream if that has filled its share of the buffer. */
  admit(stream: Stream): boolean {
    if (!this.#throttled.has(stream) && this.hasRoom(stream)) return true;
    const state = this.#throttled.get(stream) ?? { pausing: false, discarding: false };
    this.#throttled.set(stream, state);
    if (this.#isFull(stream)) this.#discard(stream, state);
    const admitted = !state.discarding;
    if (state.discarding || this.#usedShare(stream)) this.#pause(stream, state);
    return admitted;
  }

  /** Whether the stream may add to the queue without being paused. */
  hasRoom(stream: Stream): boolean {
    return !this.#isFull(stream) && !this.#usedShare(stream);
  }

  /** Restarts the streams that there is room for. Call it when the queue has shrunk. */
  advance(): void {
    for (const stream of this.#drained) {
      if (this.#restarting >= MAX_RESTARTING || this.#queue.bytes >= this.#highWater) return;
      this.#restart(stream);
    }
  }

  /** Refuses the stream's frames until it is subscribed to again, and pauses it if any come. */
  block(stream: Stream): void {
    this.#drained.delete(stream);
    this.#throttled.set(stream, { pausing: false, discarding: true });
  }

  /** Notes that the stream is being subscribed to or left, which ends its throttling. */
  forget(stream: Stream): void {
    this.#throttled.delete(stream);
    this.#drained.delete(stream);
  }

  /** Whether the buffer is full for this stream. Its last sixteenth is kept for the inbox. */
  #isFull(stream: Stream): boolean {
    return this.#queue.bytes >= this.#limit - (isInbox(stream) ? 0 : this.#limit / 16);
  }

  /** Whether the queue is above the high-water mark, and the stream holds at least an equal share of that mark. */
  #usedShare(stream: Stream): boolean {
    const queue = this.#queue;
    return queue.bytes >= this.#highWater && queue.bytesOf(stream) >= this.#highWater / queue.streams;
  }

  /** Asks the server to pause a stream. If too many pauses are under way, the stream's next frame tries again. */
  #pause(stream: Stream, state: Throttled): void {
    if (state.pausing || this.#pausing >= MAX_PAUSING || !(this.#serverCanPause || isTopic(stream))) return;
    state.pausing = true;
    this.#pausing++;
    // For a topic, UNSUBSCRIBE has the effect of PAUSE, and works with older servers too.
    this.#commands.stop(isTopic(stream) ? CommandType.UNSUBSCRIBE : CommandType.PAUSE, stream, (code) => {
      state.pausing = false;
      this.#pausing--;
      if (code === Code.Unimplemented) this.#serverCanPause = false;
      // After another error the stream may or may not be paused, and a restart is right either way.
      else if (this.#throttled.get(stream) === state) this.#discard(stream, state);
    });
  }

  /** Discards the stream's further frames, and queues its restart behind those that the application has yet to see. */
  #discard(stream: Stream, state: Throttled): void {
    if (state.discarding) return;
    state.discarding = true;
    this.#queue.push({
      stream,
      run: () => {
        if (this.#throttled.get(stream) !== state) return;
        if (isInbox(stream)) this.#restart(stream);
        else this.#drained.add(stream);
        this.advance();
      },
    });
  }

  #restart(stream: Stream): void {
    this.forget(stream);
    this.#restarting++;
    this.#commands.restart(stream, () => {
      this.#restarting--;
      this.advance();
    });
  }
}
