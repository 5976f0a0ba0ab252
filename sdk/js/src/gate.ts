import { Code, isRetryable } from "./errors.js";
import { BeginReason } from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Cursor, Recovery, Stream } from "./types.js";

/** What to do with a frame. `COMMIT`: have the application commit it, then call `committed`. `GAP`: subscribe again. */
export type Verdict = "STALE" | "PAUSED" | "DUPLICATE" | "GAP" | "COMMIT" | "RESUMED" | "LIVE" | "ENDED";

class StreamState {
  cursor: Cursor | undefined;
  /** Set for a followed topic. */
  mode: Recovery | undefined;
  /** The server has ended it, so it is left out of logins until it begins again. */
  ended = false;
  /** A commit failed, and only the store knows the cursor. */
  inDoubt = false;

  // The rest is reset for each connection.
  /** The cursor last sent to the server, in LOGIN or SUBSCRIBE. */
  asked: Cursor | undefined;
  /** It is paused until a SUBSCRIBE is sent. */
  held = false;
  /** SUBSCRIBEs without a reply. Frames before the last reply belong to an older subscription. */
  unanswered = 0;
  /** Its BEGIN has been accepted, so entries may pass. */
  flowing = false;

  /** Where the stream should continue from. */
  get position(): Cursor | undefined {
    return this.mode === "snapshot" ? undefined : this.cursor;
  }

  reset(): void {
    this.asked = undefined;
    this.held = this.mode !== undefined;
    this.unanswered = 0;
    this.flowing = false;
  }

  /** Pauses the stream until it is subscribed to again. */
  gap(): "GAP" {
    this.held = true;
    this.flowing = false;
    return "GAP";
  }

  /** Whether the cursor at which the server resumes agrees with our position. */
  matches(at: Cursor): boolean {
    const ours = this.position;
    if (ours?.epoch !== at.epoch) return false;
    if (ours.seq !== at.seq) return this.mode === "latest";
    return ours.tag === at.tag || ours.tag === 0 || at.tag === 0;
  }
}

/**
 * Decides what becomes of everything that arrives on a stream. It is a pure state machine, which sdk/conformance
 * specifies. A cursor moves only once the application has committed it, and only to the next entry or to where a
 * BEGIN says. No frame may be judged while a commit runs.
 */
export class Gate {
  readonly #streams = new Map<Stream, StreamState>();
  #generation = 0;
  #loaded = false;
  #stopped = false;
  #running: { at: Cursor; begin: boolean } | undefined;

  /** Starts a generation: one attempt to connect. Every stream is paused until its BEGIN. Returns 0 once stopped. */
  connect(): number {
    if (this.#stopped) return 0;
    this.#loaded = false;
    for (const state of this.#streams.values()) state.reset();
    return ++this.#generation;
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Takes the store's cursors. They are refused while a commit runs, as they may predate it. */
  load(generation: number, stored: readonly Cursor[]): boolean {
    if (!this.isCurrent(generation) || this.#running) return false;
    for (const state of this.#streams.values()) {
      state.cursor = undefined;
      state.inDoubt = false;
    }
    for (const cursor of stored) this.#state(cursor.stream).cursor = cursor;
    this.#loaded = true;
    return true;
  }

  /** Takes one stream's cursor from the store's, after a failed commit. The stream then needs a SUBSCRIBE. */
  reload(stream: Stream, stored: readonly Cursor[]): void {
    const state = this.#state(stream);
    state.cursor = stored.find((cursor) => cursor.stream === stream);
    state.inDoubt = false;
    this.hold(stream);
  }

  /**
   * Returns the cursors for a LOGIN, sorted by stream name. If not all fit, the inbox's is taken first. A cursor that
   * is left out loses nothing: `begin` notices that the server did not have it, and the stream is subscribed to again.
   */
  login(limit: number): Cursor[] {
    const names = [...this.#streams.keys()].sort();
    const resume: Cursor[] = [];
    for (const stream of [...names.filter(isInbox), ...names.filter((name) => !isInbox(name))]) {
      const state = this.#state(stream);
      state.reset();
      // A topic that is latest-only or has no cursor needs a SUBSCRIBE, as LOGIN cannot express either.
      if (resume.length < limit && state.cursor && !state.ended && (state.mode === "replay" || !isTopic(stream))) {
        state.asked = state.cursor;
        state.held = false;
        resume.push(state.cursor);
      }
    }
    return resume.sort((a, b) => (a.stream < b.stream ? -1 : 1));
  }

  follow(topic: Stream, mode: Recovery): void {
    const state = this.#state(topic);
    state.mode = mode;
    state.ended = false;
    state.gap();
  }

  /** Makes a topic unwanted. Its cursor stays. */
  unfollow(topic: Stream): void {
    const state = this.#streams.get(topic);
    if (!state) return;
    state.mode = undefined;
    state.held = state.flowing = false;
  }

  /** Pauses a stream until it is subscribed to again. */
  hold(stream: Stream): void {
    if (this.wanted(stream)) this.#state(stream).gap();
  }

  /** Notes that a SUBSCRIBE is being sent, and returns what it must say. */
  subscribe(stream: Stream): { resume: Cursor | undefined; latestOnly: boolean } {
    const state = this.#state(stream);
    state.asked = state.position;
    state.held = state.flowing = false;
    state.unanswered++;
    return { resume: state.asked, latestOnly: state.mode === "latest" };
  }

  /** Notes the reply to a SUBSCRIBE. Pass a refusal on to `end`. */
  answered(generation: number, stream: Stream): void {
    const state = this.#streams.get(stream);
    if (this.isCurrent(generation) && state?.unanswered) state.unanswered--;
  }

  deliver(generation: number, at: Cursor): Verdict {
    const state = this.#admit(generation, at.stream);
    if (typeof state === "string") return state;
    if (!state.flowing) return "PAUSED";
    if (state.cursor?.epoch !== at.epoch) return state.gap();
    if (at.seq <= state.cursor.seq) return "DUPLICATE";
    if (at.seq !== state.cursor.seq + 1n && state.mode !== "latest") return state.gap();
    this.#running = { at, begin: false };
    return "COMMIT";
  }

  /** Adds the next entry to the commit that is about to start, and returns whether it could. */
  extend(generation: number, at: Cursor): boolean {
    const last = this.#running?.begin === false && this.#running.at;
    if (!last || last.stream !== at.stream || last.epoch !== at.epoch || last.seq + 1n !== at.seq) return false;
    const state = this.#admit(generation, at.stream);
    if (typeof state === "string" || !state.flowing) return false;
    this.#running = { at, begin: false };
    return true;
  }

  begin(generation: number, at: Cursor, reason: BeginReason): Verdict {
    const state = this.#admit(generation, at.stream);
    if (typeof state === "string") return state;
    // A BEGIN answers the position that the server was given. If ours is another, say because a commit finished after
    // we asked, accepting it could repeat entries or hide a loss.
    if (!state.flowing && !sameCursor(state.asked, state.position)) return state.gap();
    if (reason === BeginReason.FRESH && state.position) return state.gap();
    if (reason === BeginReason.RESUMED && !state.matches(at)) return state.gap();
    state.flowing = true;
    state.ended = false;
    if (reason === BeginReason.RESUMED) return "RESUMED";
    this.#running = { at, begin: true };
    return "COMMIT";
  }

  live(generation: number, at: Cursor): Verdict {
    const state = this.#admit(generation, at.stream);
    if (typeof state === "string") return state;
    if (!state.flowing) return "PAUSED";
    if (state.cursor?.epoch !== at.epoch) return state.gap();
    return at.seq > state.cursor.seq && state.mode !== "latest" ? state.gap() : "LIVE";
  }

  /** Judges an END, or the refusal of a SUBSCRIBE. */
  end(generation: number, stream: Stream, code: number): Verdict {
    const state = this.#admit(generation, stream);
    if (typeof state === "string") return state;
    // A temporary failure says nothing of the user's rights, so try again. Giving up could leave an inbox silent.
    if (isRetryable(code) || code === Code.Internal) return state.gap();
    state.mode = undefined;
    state.ended = true;
    state.reset();
    return "ENDED";
  }

  /** Ends the running commit. It counts even if the connection has gone since: the store has changed all the same. */
  committed(ok: boolean): "APPLIED" | "FAILED" {
    if (!this.#running) throw new Error("no commit is running");
    const { at, begin } = this.#running;
    const state = this.#state(at.stream);
    this.#running = undefined;
    if (!ok) {
      state.inDoubt = true;
      state.flowing = false;
      return "FAILED";
    }
    state.cursor = at;
    if (begin && state.mode === "snapshot") state.mode = "replay";
    return "APPLIED";
  }

  get committing(): boolean {
    return this.#running !== undefined;
  }

  isCurrent(generation: number): boolean {
    return !this.#stopped && generation === this.#generation;
  }

  cursor(stream: Stream): Cursor | undefined {
    return this.#streams.get(stream)?.cursor;
  }

  hasInboxCursor(): boolean {
    return [...this.#streams].some(([stream, { cursor }]) => cursor && isInbox(stream));
  }

  /** The streams that need a SUBSCRIBE, by name. */
  held(): Stream[] {
    return [...this.#streams.keys()].filter((stream) => this.isHeld(stream)).sort();
  }

  isHeld(stream: Stream): boolean {
    return this.#streams.get(stream)?.held ?? false;
  }

  hasEnded(stream: Stream): boolean {
    return this.#streams.get(stream)?.ended ?? false;
  }

  isInDoubt(stream: Stream): boolean {
    return this.#streams.get(stream)?.inDoubt ?? false;
  }

  /** Whether the client has a use for the stream: always for the inbox and groups, and for a topic it follows. */
  wanted(stream: Stream): boolean {
    return !isTopic(stream) || this.#streams.get(stream)?.mode !== undefined;
  }

  /** Whether frames that arrive now can be dropped: the stream is not wanted, or its subscription is being replaced. */
  ignores(stream: Stream): boolean {
    return !this.wanted(stream) || (this.#streams.get(stream)?.unanswered ?? 0) > 0;
  }

  #admit(generation: number, stream: Stream): StreamState | "STALE" | "PAUSED" {
    if (!this.isCurrent(generation)) return "STALE";
    if (!this.#loaded || this.ignores(stream)) return "PAUSED";
    const state = this.#state(stream);
    return state.held || state.inDoubt ? "PAUSED" : state;
  }

  #state(stream: Stream): StreamState {
    let state = this.#streams.get(stream);
    if (!state) this.#streams.set(stream, (state = new StreamState()));
    return state;
  }
}

export function isInbox(stream: Stream): boolean {
  return stream.startsWith("user:");
}

export function isTopic(stream: Stream): boolean {
  return stream.startsWith("topic:");
}

export function sameCursor(a: Cursor | undefined, b: Cursor | undefined): boolean {
  return a?.stream === b?.stream && a?.epoch === b?.epoch && a?.seq === b?.seq && a?.tag === b?.tag;
}
