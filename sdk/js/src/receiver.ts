import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Condition } from "./condition.js";
import type { Connection } from "./connection.js";
import type { Input } from "./conversations/machine.js";
import type { Emitter } from "./emitter.js";
import { Code, ConnectionError, FatalError, type RefusedError, toError, unsubscribed } from "./errors.js";
import { FlowControl } from "./flow.js";
import { Gate, isInbox, isTopic, sameCursor } from "./gate.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Settings } from "./options.js";
import { ReceiveQueue, type Task } from "./queue.js";
import type { Begin, Cursor, Recovery, Stream } from "./types.js";
import * as wire from "./wire.js";

/** About what a queued frame takes beyond its size on the wire. */
const FRAME_OVERHEAD = 512;
/** How long a reconnect waits for a commit, which may itself be waiting for the reconnect. */
const COMMIT_WAIT_MS = 1000;
/** The most entries in a batch, and the bytes from which it takes no more. */
const [MAX_BATCH, MAX_BATCH_BYTES] = [256, 1 << 20];

/** The receiver's state for one connection, which is one generation of the gate. */
interface Session {
  readonly generation: number;
  readonly connection: Connection;
  readonly flow: FlowControl;
  /** How often each stream was restarted since it last made progress. */
  readonly restarts: Map<Stream, number>;
  /** The end of each stream's last batch that failed. Up to there, entries are committed one at a time. */
  readonly unbatchedUntil: Map<Stream, Cursor>;
}

/** The calls of `follow` that wait for one topic to begin. */
interface Waiting {
  callers: number;
  outcome?: true | RefusedError;
}

/**
 * The receiving half of a client: it takes frames through the gate to the store, and restarts streams that pause. The
 * outcome of a `subscribe` is handled as its frame arrives and is not queued, because the call may come from a commit,
 * which blocks the queue.
 */
export class Receiver {
  /** The open conversation lists and timelines. Each is told what has been committed, with its size on the wire. */
  readonly observers = new Set<(input: Input, bytes: number) => void>();
  readonly #gate = new Gate();
  readonly #queue = new ReceiveQueue();
  readonly #waiting = new Map<Stream, Waiting>();
  readonly #settings: Settings;
  readonly #condition: Condition;
  readonly #events: Emitter;
  readonly #onFatal: (error: FatalError) => void;
  #session: Session | undefined;

  constructor(settings: Settings, condition: Condition, events: Emitter, onFatal: (error: FatalError) => void) {
    this.#settings = settings;
    this.#condition = condition;
    this.#events = events;
    this.#onFatal = onFatal;
  }

  /**
   * Starts a generation and reads the store, after any running commit. If that commit takes long, this returns without
   * the cursors: no frame passes before they are read, and the gate restarts a stream whose cursor has moved.
   */
  async connect(connection: Connection): Promise<void> {
    const generation = this.#gate.connect();
    let loaded = false;
    const flow = new FlowControl(this.#queue, this.#settings.bufferBytes, {
      stop: (type, stream, onReply) => this.#request(session, type, { stream }, ({ code }) => onReply(code)),
      restart: (stream, onReply) => {
        if (connection.loggedIn && this.#gate.wanted(stream)) this.#subscribe(session, stream, onReply);
        else onReply();
      },
    });
    const session: Session = { generation, connection, flow, restarts: new Map(), unbatchedUntil: new Map() };
    this.#session = session;
    this.#queue.clear();
    this.#queue.push({
      run: async () => {
        try {
          const stored = await this.#storedCursors();
          const moved = this.#moved(stored);
          loaded = this.#gate.load(generation, stored);
          if (loaded) this.#observeJumps(moved);
          this.#condition.notify();
        } catch (error) {
          connection.end(toError(error));
        }
      },
    });
    await this.#condition.within(COMMIT_WAIT_MS, () => connection.error ?? loaded);
    await connection.expect("cursors from the store", () => loaded || this.#gate.committing);
  }

  /** The cursors for a LOGIN. */
  resume(limit: number): Cursor[] {
    return this.#gate.login(limit);
  }

  /** Whether the entry at a cursor is still to be committed. */
  awaits({ stream, epoch, seq }: Cursor): boolean {
    if (!this.#gate.wanted(stream) || this.#gate.hasEnded(stream)) return false;
    const committed = this.#gate.cursor(stream);
    return !committed || (committed.epoch === epoch && committed.seq < seq);
  }

  hasInboxCursor(): boolean {
    return this.#gate.hasInboxCursor();
  }

  /** Subscribes to the streams that the LOGIN could not resume, and leaves those unfollowed since it was sent. */
  loggedIn(resumed: readonly Cursor[]): void {
    const session = this.#session;
    if (!session) return;
    for (const { stream } of resumed) if (!this.#gate.wanted(stream)) this.#unsubscribe(session, stream);
    for (const stream of this.#gate.held()) this.#subscribe(session, stream);
  }

  /** Stops the gate, so that no further frame passes. Resolves when no commit is running. */
  stop(): Promise<void> {
    this.#gate.stop();
    this.#queue.clear();
    return this.#queue.idle();
  }

  /** Follows a topic and waits for it to begin, or for `interrupt` to throw. After an error it is not followed. */
  async follow(topic: Stream, mode: Recovery, interrupt: () => void, signal?: AbortSignal): Promise<void> {
    const waiting = this.#waiting.get(topic) ?? { callers: 0 };
    this.#waiting.set(topic, waiting);
    waiting.callers++;
    this.#gate.follow(topic, mode);
    if (this.#session?.connection.loggedIn) this.#subscribe(this.#session, topic); // Otherwise the login does it.
    try {
      const outcome = await this.#condition.until(() => {
        interrupt();
        return waiting.outcome;
      }, signal);
      if (outcome !== true) throw outcome;
    } finally {
      if (--waiting.callers === 0 && !waiting.outcome) this.unfollow(topic);
    }
  }

  unfollow(topic: Stream): void {
    this.#gate.unfollow(topic);
    this.#answer(topic, unsubscribed());
    if (this.#session) this.#unsubscribe(this.#session, topic);
  }

  /** Takes a frame of the current connection that is not a reply. */
  receive(frame: pb.Command, size: number): void {
    const session = this.#session;
    if (!session) return;
    const bytes = size + FRAME_OVERHEAD;
    if (!frame.cursor) {
      this.#receiveEphemeral(session, frame, bytes);
      return;
    }
    const stream = frame.cursor.stream as Stream;
    if (this.#gate.ignores(stream)) return;
    if (frame.type === pb.CommandType.BEGIN) {
      this.#answer(stream, true);
    } else if (frame.type === pb.CommandType.END) {
      if (this.#waiting.has(stream)) this.#gate.unfollow(stream); // The caller decides whether to try again.
      this.#answer(stream, wire.refusal(frame));
    } else if (frame.type !== pb.CommandType.LIVE && frame.data.length === 0) {
      return;
    }
    const entry = wire.isDelivery(frame) ? frame : undefined;
    if (session.flow.admit(stream)) this.#enqueue(session, stream, bytes, () => this.#judge(session, frame), entry);
  }

  /** Queues an ephemeral message among the entries of its stream, or drops it if that stream has no room. */
  #receiveEphemeral(session: Session, frame: pb.Command, bytes: number): void {
    const message = frame.data.length > 0 && wire.decodeMessage(frame);
    if (!message) return;
    const stream: Stream = isInbox(message.to) ? `user:${session.connection.loginReply?.userId ?? ""}` : message.to;
    if (!session.flow.hasRoom(stream)) return;
    this.#enqueue(session, stream, bytes, () => void this.#events.emit("ephemeral", message));
  }

  #enqueue({ flow }: Session, stream: Stream, bytes: number, run: Task["run"], entry?: pb.Command): void {
    this.#queue.push({
      stream,
      bytes,
      entry,
      run: () => {
        flow.advance();
        return run();
      },
    });
  }

  async #judge(session: Session, frame: pb.Command): Promise<void> {
    const { generation } = session;
    const at = wire.cursorOf(frame);
    const { stream } = at;
    let verdict;
    switch (frame.type) {
      case pb.CommandType.BEGIN: {
        const begin = wire.tryDecode(pb.BeginSchema, frame.data);
        if (!begin) {
          this.#gate.hold(stream);
          session.connection.end(new ConnectionError("the server sent a BEGIN that cannot be read"));
          return;
        }
        verdict = this.#gate.begin(generation, at, begin.reason);
        if (verdict === "COMMIT") await this.#commit(session, stream, [frame], wire.decodeBegin(at, begin));
        break;
      }
      case pb.CommandType.LIVE:
        verdict = this.#gate.live(generation, at);
        if (verdict !== "LIVE") break;
        session.restarts.delete(stream);
        this.#events.emit("stream", { stream, status: "live" });
        break;
      case pb.CommandType.END: {
        // Report an end only once. Flow control may restart a group that ended while it was being paused, and the
        // refusal of that restart is a second END.
        const known = this.#gate.hasEnded(stream);
        verdict = this.#gate.end(generation, stream, frame.code);
        if (verdict !== "GAP" && (verdict !== "ENDED" || known)) break;
        if (verdict === "ENDED") this.#observe(stream, 0, () => ({ kind: "end", stream }));
        this.#events.emit("stream", {
          stream,
          status: verdict === "GAP" ? "interrupted" : "ended",
          error: wire.refusal(frame),
        });
        break;
      }
      default:
        verdict = this.#gate.deliver(generation, at);
        if (verdict === "COMMIT") await this.#commit(session, stream, this.#batch(session, frame));
    }
    if (verdict === "GAP") this.#restart(session, stream);
  }

  /** Returns an entry that the gate has passed, with those after it that can share its commit. */
  #batch({ generation, unbatchedUntil }: Session, first: pb.Command): pb.Command[] {
    const batch = [first];
    const { stream, epoch, seq } = wire.cursorOf(first);
    const failed = unbatchedUntil.get(stream);
    if (!this.#settings.store.commitBatch || (failed?.epoch === epoch && seq <= failed.seq)) return batch;
    const follows = (entry: pb.Command) => this.#gate.extend(generation, wire.cursorOf(entry));
    for (let bytes = first.data.length; batch.length < MAX_BATCH && bytes < MAX_BATCH_BYTES;) {
      const next = this.#queue.takeEntry(stream, follows);
      if (!next) break;
      batch.push(next);
      bytes += next.data.length;
    }
    return batch;
  }

  /** Commits a BEGIN, or one or more entries of a stream. */
  async #commit(session: Session, stream: Stream, frames: pb.Command[], begin?: Begin): Promise<void> {
    const { store, events } = this.#settings;
    let cursor = this.#gate.cursor(stream);
    const changes = frames.map((frame) => {
      const update = { ...(begin ?? wire.decodeEntry(frame, events)), previous: cursor };
      cursor = update.cursor;
      return { frame, update };
    });
    const updates = changes.map(({ update }) => update);
    try {
      await (updates.length === 1 && updates[0] ? store.commit(updates[0]) : store.commitBatch?.(updates));
    } catch (error) {
      this.#gate.committed(false);
      if (cursor && updates.length > 1) session.unbatchedUntil.set(stream, cursor);
      this.#fail(session, stream, toError(error));
      return;
    }
    this.#gate.committed(true);
    if (!begin) {
      session.connection.progressed = true;
      session.restarts.delete(stream);
    }
    // An entry is decoded afresh: observers need events in any case, and the application may have changed its copy.
    for (const { frame } of changes)
      this.#observe(stream, frame.data.length, () => begin ?? wire.decodeEntry(frame, true));
    for (const { update } of changes) this.#events.emit("committed", update);
  }

  /** Tells the observers of a change to the inbox or a group. It is decoded only if there are any. */
  #observe(stream: Stream, bytes: number, decode: () => Input): void {
    if (this.observers.size === 0 || isTopic(stream)) return;
    const input = decode();
    for (const observer of [...this.observers]) observer(input, bytes);
  }

  /** The stored cursors that differ from the gate's. */
  #moved(stored: Cursor[]): Cursor[] {
    return stored.filter((cursor) => !sameCursor(cursor, this.#gate.cursor(cursor.stream)));
  }

  /**
   * Tells the observers that these streams have lost continuity. A cursor moves in the store alone when a commit throws
   * after it has saved, or another tab shares the store. The entries that it passes are never delivered here.
   */
  #observeJumps(cursors: Cursor[]): void {
    for (const cursor of cursors) {
      this.#observe(cursor.stream, 0, () => ({ kind: "begin", cursor, reason: "trimmed", snapshot: undefined }));
    }
  }

  /** Reports a failure of the store or `onUpdate` and restarts the stream, or stops the client if it is fatal. */
  #fail(session: Session, stream: Stream, error: Error): void {
    if (error instanceof FatalError) {
      this.#onFatal(error);
      return;
    }
    // Log it if nobody listens, or a bug in a handler would be retried for ever, unseen.
    const heard = this.#events.emit("stream", { stream, status: "interrupted", error });
    if (!heard && this.#gate.isCurrent(session.generation)) {
      console.error("Holdfast will retry an update that could not be committed:", error);
    }
    this.#restart(session, stream);
  }

  /** Gets a paused stream going again: at once after a first gap, else with backoff until it makes progress. */
  #restart(session: Session, stream: Stream): void {
    session.flow.block(stream);
    const restarts = session.restarts.get(stream) ?? 0;
    session.restarts.set(stream, restarts + 1);
    if (restarts === 0 && !this.#gate.isInDoubt(stream)) {
      this.#resubscribe(session, stream);
      return;
    }
    const { connection } = session;
    void this.#condition
      .within(this.#settings.backoff(restarts), () => connection.error)
      .then(() => {
        // If the connection has ended, the next login subscribes to the stream.
        if (!connection.error) this.#queue.push({ run: () => this.#recover(session, stream) });
      });
  }

  async #recover(session: Session, stream: Stream): Promise<void> {
    try {
      if (this.#gate.isInDoubt(stream)) {
        const stored = (await this.#storedCursors()).filter((cursor) => cursor.stream === stream);
        const moved = this.#moved(stored);
        this.#gate.reload(stream, stored);
        this.#observeJumps(moved);
      }
    } catch (error) {
      this.#fail(session, stream, toError(error));
      return;
    }
    this.#resubscribe(session, stream);
  }

  /** Sends SUBSCRIBE, unless the application has meanwhile subscribed or unsubscribed. */
  #resubscribe(session: Session, stream: Stream): void {
    if (session.connection.loggedIn && this.#gate.isHeld(stream)) this.#subscribe(session, stream);
  }

  #subscribe(session: Session, stream: Stream, onReply?: () => void): void {
    const { generation, flow } = session;
    flow.forget(stream);
    this.#request(session, pb.CommandType.SUBSCRIBE, { stream, ...this.#gate.subscribe(stream) }, ({ code, msg }) => {
      // All that came before the reply belongs to the subscription that it replaces.
      this.#queue.drop(stream);
      this.#gate.answered(generation, stream);
      if (code !== 0) {
        this.receive(create(pb.CommandSchema, { type: pb.CommandType.END, code, msg, cursor: { stream } }), 0);
      }
      onReply?.();
      flow.advance();
    });
  }

  /** Sends UNSUBSCRIBE. The reply does not matter, as the gate already ignores the topic. */
  #unsubscribe(session: Session, stream: Stream): void {
    session.flow.forget(stream);
    if (session.connection.loggedIn) this.#request(session, pb.CommandType.UNSUBSCRIBE, { stream }, () => undefined);
  }

  /** Sends a command about a stream. If too many commands are pending, `onReply` gets ResourceExhausted at once. */
  #request(
    { connection }: Session,
    type: pb.CommandType,
    command: MessageInitShape<typeof pb.SubscribeCommandSchema>,
    onReply: (reply: { code: number; msg: string }) => void,
  ): void {
    try {
      connection.request(type, wire.encode(pb.SubscribeCommandSchema, command), onReply);
    } catch (error) {
      onReply({ code: Code.ResourceExhausted, msg: toError(error).message });
    }
  }

  #answer(topic: Stream, outcome: true | RefusedError): void {
    const waiting = this.#waiting.get(topic);
    if (!waiting) return;
    waiting.outcome = outcome;
    this.#waiting.delete(topic);
    this.#condition.notify();
  }

  async #storedCursors(): Promise<Cursor[]> {
    return Array.from(await this.#settings.store.cursors(), wire.checkStored);
  }
}
