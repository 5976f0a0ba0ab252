import type { Begin, Cursor, Entry, Stream } from "../types.js";
import type { AmendmentEvent } from "./types.js";

/** The bounds of the machines. Only tests use others. */
export const LIMITS = {
  /** The known rows of a list, which is as many as a request's `except` can name; and likewise its stale ones. */
  rows: 1000,
  /** The rows that one request can ask for. */
  batch: 200,
  /** The inputs that are kept while a request is in flight, and their bytes. */
  kept: 1000,
  keptBytes: 4 << 20,
  /** The messages of a timeline, and their bytes. */
  messages: 5000,
  messageBytes: 16 << 20,
};

export type Limits = typeof LIMITS;

/** What has happened to the inbox or a group: a committed entry, a committed BEGIN, or its end. */
export type Input = Entry<true> | Begin | { readonly kind: "end"; readonly stream: Stream };

interface Flight<Request> {
  readonly request: Request;
  /** The inputs since the request was made. Undefined once they were too many. */
  kept: Input[] | undefined;
  bytes: number;
}

/**
 * What the list and the timeline have in common. Each is a state machine without I/O, which
 * sdk/conformance/conversations.md specifies: it takes inputs, asks for one request at a time, and takes the reply.
 *
 * Replies pass deliveries, so a reply may reach less far than the inputs have. The inputs that come while a request is
 * in flight are therefore applied again after its reply, and each rule must be harmless if repeated.
 */
export abstract class Machine<Request, Reply> {
  /** Whether a reply has been applied. Until then, inputs have no effect. */
  loaded = false;
  protected readonly limits: Limits;
  #flight: Flight<Request> | undefined;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  /** Applies an input that had so many bytes on the wire. */
  input(input: Input, bytes: number): void {
    if (this.loaded) this.fold(input);
    const flight = this.#flight;
    if (!flight?.kept) return;
    flight.bytes += bytes;
    if (flight.kept.push(input) > this.limits.kept || flight.bytes > this.limits.keptBytes) flight.kept = undefined;
  }

  /** Gives the next request to make, unless none is needed or one is in flight. */
  request(): Request | undefined {
    if (this.#flight) return undefined;
    const request = this.take();
    if (request) this.#flight = { request, kept: [], bytes: 0 };
    return request;
  }

  reply(reply: Reply): void {
    const { request, kept } = this.#land();
    if (!kept) {
      this.wantAgain(request);
      return;
    }
    this.apply(request, reply);
    this.loaded = true;
    for (const input of kept) this.fold(input);
  }

  failed(): void {
    this.wantAgain(this.#land().request);
  }

  protected get inFlight(): Request | undefined {
    return this.#flight?.request;
  }

  protected abstract fold(input: Input): void;
  /** Builds the most urgent request, and clears what it asks for. */
  protected abstract take(): Request | undefined;
  /** Undoes what `take` cleared. */
  protected abstract wantAgain(request: Request): void;
  protected abstract apply(request: Request, reply: Reply): void;

  #land(): Flight<Request> {
    const flight = this.#flight;
    if (!flight) throw new Error("no request is in flight");
    this.#flight = undefined;
    return flight;
  }
}

/** Whether `a` has the epoch of `b` and a higher seq. */
export function isAfter(a: Cursor, b: Cursor): boolean {
  return a.epoch === b.epoch && a.seq > b.seq;
}

/** Whether `a` has the epoch of `b` and is not after it. */
export function isWithin(a: Cursor, b: Cursor): boolean {
  return a.epoch === b.epoch && a.seq <= b.seq;
}

/** Whether two cursors have one seq but name different entries, as after the store has lost recent writes. */
export function isReused(a: Cursor, b: Cursor): boolean {
  return a.epoch === b.epoch && a.seq === b.seq && a.tag !== b.tag && a.tag !== 0 && b.tag !== 0;
}

/** The revision that an amendment brings: that of its message, which may be later than its own. */
export function revisionOf({ revision, message }: AmendmentEvent): number {
  return Math.max(revision, message?.revision ?? 0);
}

/** Whether the entry is of type UNKNOWN, which is how a server without the feature delivers an event. */
export function isUntyped(entry: Entry<true>): boolean {
  return entry.kind === "unknown" && entry.type === 0;
}
