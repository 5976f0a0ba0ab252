import { isInbox } from "../gate.js";
import type { Begin, Cursor, Entry, MessageRef, Stream } from "../types.js";
import { type Input, isReused, isUntyped, LIMITS, Machine, revisionOf } from "./machine.js";
import type { AmendmentEvent, ConversationId, ConversationMessage, MessagesPage, TimelineSnapshot } from "./types.js";
import { conversationOf, encodedSize, withPosition } from "./wire.js";

/** An end of the run. */
export type End = "older" | "newer";

export type TimelineRequest = { readonly limit: number } & (
  | { readonly purpose: "reload"; readonly around: MessageRef | undefined }
  | { readonly purpose: "stale" | "newer"; readonly after: bigint }
  | { readonly purpose: "older"; readonly before: bigint | undefined }
);

const sizes = new WeakMap<ConversationMessage, number>();

/** A message's encoded size, which is worked out only once. */
function sizeOf(message: ConversationMessage): number {
  let size = sizes.get(message);
  if (size === undefined) sizes.set(message, (size = encodedSize(message)));
  return size;
}

/** The state machine of a timeline. */
export class TimelineMachine extends Machine<TimelineRequest, MessagesPage> {
  readonly #conversation: ConversationId;
  readonly #pageSize: number;
  readonly #around: MessageRef | undefined;
  /** Messages without a hole, oldest first. The array is replaced and never changed, so snapshots can share it. */
  #run: readonly ConversationMessage[] = [];
  /** Whether the conversation has messages beyond each end of the run. */
  #has = { older: false, newer: false };
  readonly #wanted = { older: false, newer: false };
  /** The seqs of the messages to read again. */
  readonly #stale = new Set<bigint>();
  #reload = true;

  constructor(conversation: ConversationId, pageSize: number, around?: MessageRef, limits = LIMITS) {
    super(limits);
    this.#conversation = conversation;
    this.#pageSize = pageSize;
    this.#around = around;
  }

  /** What the application sees. */
  view(): Omit<TimelineSnapshot, "error"> {
    return { messages: this.#run, hasOlder: this.#has.older, hasNewer: this.#has.newer };
  }

  want(end: End): void {
    this.#wanted[end] = true;
  }

  /** Whether another page at this end is wanted or on its way. */
  loading(end: End): boolean {
    return (this.#wanted[end] && this.#has[end]) || this.inFlight?.purpose === end;
  }

  protected take(): TimelineRequest | undefined {
    const limit = this.#pageSize;
    if (this.#reload) {
      this.#reload = false;
      this.#stale.clear();
      return { purpose: "reload", limit, around: this.loaded ? undefined : this.#around };
    }
    if (this.#stale.size > 0) {
      const seq = [...this.#stale].reduce((a, b) => (a < b ? a : b));
      this.#stale.delete(seq);
      return { purpose: "stale", limit: 1, after: seq - 1n };
    }
    if (this.#takeWanted("older")) return { purpose: "older", limit, before: this.#oldestSeq() };
    if (this.#takeWanted("newer")) return { purpose: "newer", limit, after: this.#newestSeq() };
    return undefined;
  }

  protected wantAgain(request: TimelineRequest): void {
    if (request.purpose === "reload") this.#reload = true;
    else if (request.purpose === "stale") this.#markStale(request.after + 1n);
    else this.#wanted[request.purpose] = true;
  }

  protected apply(request: TimelineRequest, { messages, more, moreNewer }: MessagesPage): void {
    if (request.purpose === "reload") {
      this.#stale.clear();
      this.#has = { older: more, newer: moreNewer };
      this.#setRun([...messages].reverse(), "newer");
    } else if (this.#endHasMoved(request)) {
      this.wantAgain(request);
    } else if (messages.some(({ cursor }) => this.#isOtherEpoch(cursor))) {
      this.#reload = true;
    } else if (request.purpose === "older") {
      this.#has.older = more;
      this.#setRun([...messages].reverse().concat(this.#run), "older");
    } else if (request.purpose === "newer") {
      this.#has.newer = more;
      this.#setRun([...this.#run, ...messages], "newer");
    } else if (messages[0]?.cursor.seq === request.after + 1n) {
      this.#revise(messages[0]);
    } else {
      this.#remove(request.after + 1n);
    }
  }

  protected fold(input: Input): void {
    if (input.kind === "begin") this.#begin(input);
    else if (input.kind !== "end") this.#deliver(input);
  }

  /** Whether the run no longer ends where the page joins it, as when new messages have pushed the oldest out. */
  #endHasMoved(request: TimelineRequest): boolean {
    if (request.purpose === "older") return request.before !== this.#oldestSeq();
    return request.purpose === "newer" && request.after !== this.#newestSeq();
  }

  #begin({ cursor, reason }: Begin): void {
    if (!this.#isOwn(cursor.stream)) return;
    const missesNothing = this.#has.newer || cursor.seq <= this.#newestSeq();
    if (reason !== "fresh" || this.#run[0]?.cursor.epoch !== cursor.epoch || !missesNothing) this.#reload = true;
  }

  #deliver(entry: Entry<true>): void {
    const conversation = this.#conversation;
    const { cursor } = entry;
    const isOwn = this.#isOwn(cursor.stream);
    if (!isOwn && !isInbox(cursor.stream)) return;
    const known = isOwn ? this.#find(cursor.seq) : undefined;
    if (isUntyped(entry) || (known && isReused(cursor, known.cursor))) {
      this.#reload = true;
    } else if (entry.kind === "membership") {
      if (!isOwn && entry.removed.length === 0 && `group:${entry.group}` === conversation) this.#reload = true;
    } else if (entry.kind === "message" && conversationOf(entry.message, cursor) === conversation) {
      this.#addMessage(withPosition(entry.message, { conversation, cursor }));
    } else if (entry.kind === "event" && entry.event.conversation === conversation) {
      if (entry.event.kind === "amendment") this.#amend(entry.event, cursor);
      else if (entry.event.kind === "history-shown") this.#showHistory();
    }
  }

  #addMessage(message: ConversationMessage): void {
    const { cursor } = message;
    const oldest = this.#oldestSeq();
    if (this.#isOtherEpoch(cursor)) {
      this.#reload = true;
    } else if (cursor.seq > this.#newestSeq()) {
      if (!this.#has.newer) this.#setRun([...this.#run, message], "newer");
    } else if (this.#find(cursor.seq)) {
      this.#revise(message);
    } else if (oldest !== undefined && cursor.seq > oldest) {
      this.#reload = true; // The run had no hole, so the store has gone back in time.
    }
  }

  #amend(amendment: AmendmentEvent, cursor: Cursor): void {
    const known = this.#find(amendment.seq);
    if (this.#isOtherEpoch(cursor)) this.#reload = true;
    else if (!known || revisionOf(amendment) <= known.revision) return;
    else if (amendment.message) this.#revise(withPosition(amendment.message, known));
    else this.#markStale(amendment.seq);
  }

  #showHistory(): void {
    if (this.#run.length > 0) this.#has.older = true;
    else this.#reload = true;
  }

  #markStale(seq: bigint): void {
    if (this.#find(seq)) this.#stale.add(seq);
  }

  /** Replaces a message of the run, if this version has a higher revision. */
  #revise(message: ConversationMessage): void {
    const known = this.#find(message.cursor.seq);
    if (!known || message.revision <= known.revision) return;
    const run = this.#run.map((other) => (other === known ? message : other));
    this.#setRun(run, "newer");
  }

  #remove(seq: bigint): void {
    this.#run = this.#run.filter(({ cursor }) => cursor.seq !== seq);
    this.#stale.delete(seq);
    if (this.#run.length === 0) this.#reload = true; // No seq is left to page from.
  }

  /** Takes a new run. Beyond the bounds, it loses messages at the end that did not grow, but never the last one. */
  #setRun(run: ConversationMessage[], grew: End): void {
    let bytes = run.reduce((sum, message) => sum + sizeOf(message), 0);
    while (run.length > 1 && (run.length > this.limits.messages || bytes > this.limits.messageBytes)) {
      for (const lost of run.splice(grew === "older" ? -1 : 0, 1)) {
        bytes -= sizeOf(lost);
        this.#stale.delete(lost.cursor.seq);
      }
      this.#has[grew === "older" ? "newer" : "older"] = true;
    }
    this.#run = run;
  }

  #takeWanted(end: End): boolean {
    const wanted = this.#wanted[end] && this.#has[end];
    this.#wanted[end] = false;
    return wanted;
  }

  #find(seq: bigint): ConversationMessage | undefined {
    return seq > this.#newestSeq() ? undefined : this.#run.findLast(({ cursor }) => cursor.seq === seq);
  }

  #oldestSeq(): bigint | undefined {
    return this.#run[0]?.cursor.seq;
  }

  #newestSeq(): bigint {
    return this.#run.at(-1)?.cursor.seq ?? 0n;
  }

  #isOtherEpoch({ epoch }: Cursor): boolean {
    return this.#run.length > 0 && this.#run[0]?.cursor.epoch !== epoch;
  }

  /** Whether the conversation's messages are in this stream. */
  #isOwn(stream: Stream): boolean {
    return this.#conversation.startsWith("group:") ? stream === this.#conversation : isInbox(stream);
  }
}
