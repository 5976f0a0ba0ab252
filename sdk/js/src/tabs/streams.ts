import { create, equals } from "@bufbuild/protobuf";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import { encode, tryDecode } from "../wire.js";

const { BeginReason, CommandType } = pb;

export interface Outputs {
  toTabs(tabs: string[], data: Uint8Array): void;
}

/** A tab's part in a stream: its SUBSCRIBE awaits a reply, it awaits a BEGIN, it gets the entries, or it has paused. */
type Part = "subscribing" | "beginning" | "reading" | "paused";

interface SharedStream {
  readonly parts: Map<string, Part>;
  /** The tab from whose cursor the server is sending. There is none if the server began the stream by itself. */
  owner?: string;
  /** The server has yet to answer the owner's cursor. */
  starting?: boolean;
  /** The furthest that the server has sent in this epoch, before any restart too. */
  furthest?: pb.Cursor;
  /** `furthest` has been the head, and so the user is still in the stream. */
  reachedHead?: boolean;
  /** Where `furthest` was when a tab without a cursor began to wait for the head. */
  waitedFrom?: pb.Cursor | undefined;
  /** The server has reached the head since the last restart. */
  live?: boolean;
  /** The server has been asked to send no more. */
  stopped?: boolean;
}

/**
 * Shares the streams of one connection among tabs whose cursors may differ. It leaves most of that to their gates: every
 * reader gets every entry, skips those that it has, and at a gap subscribes again from its own cursor, which restarts
 * the stream for all. The tab that is furthest behind has the last word, and the others wait for it to catch up.
 *
 * A BEGIN or an END is not for everyone, since it is true only of the owner's cursor. Another tab instead gets a BEGIN
 * that says where the stream is. Its gate takes that if its own cursor agrees, and otherwise subscribes, so that the
 * server judges.
 */
export class SharedStreams {
  readonly #outputs: Outputs;
  readonly #streams = new Map<string, SharedStream>();
  /** The tabs that are logged in, each with whether it starts at the head where it has no cursor. */
  readonly #tabs = new Map<string, { fromHead: boolean }>();
  /** The same for the login that the server saw. */
  #fromHead = false;

  constructor(outputs: Outputs) {
    this.#outputs = outputs;
  }

  /** Takes in a tab whose login has succeeded. Only the first one's cursors have reached the server. */
  add(tab: string, { resume, fromHead }: Pick<pb.LoginCommand, "resume" | "fromHead">, first: boolean): void {
    this.#tabs.set(tab, { fromHead });
    if (first) this.#fromHead = fromHead;
    for (const { stream: name } of resume) {
      const stream = this.#stream(name);
      stream.parts.set(tab, "beginning");
      if (first) Object.assign(stream, { owner: tab, starting: true });
    }
    for (const [name, stream] of this.#streams) this.#beginWaiting(name, stream);
  }

  /** Forgets a tab, and returns the topics that no other follows. */
  remove(tab: string): string[] {
    this.#tabs.delete(tab);
    const abandoned = [];
    for (const [name, { parts }] of this.#streams) {
      if (parts.delete(tab) && parts.size === 0 && isTopic(name)) abandoned.push(name);
    }
    for (const name of abandoned) this.#streams.delete(name);
    return abandoned;
  }

  /** Notes a SUBSCRIBE, and returns the function that notes its reply. */
  subscribe(tab: string, name: string): (ok: boolean) => void {
    this.#stream(name).parts.set(tab, "subscribing");
    return (ok) => {
      const stream = this.#stream(name);
      if (ok) Object.assign(stream, { owner: tab, starting: true, live: false, stopped: false });
      if (ok && stream.parts.has(tab)) stream.parts.set(tab, "beginning");
      else stream.parts.delete(tab);
      if (stream.parts.size === 0 && (isTopic(name) || !(stream.furthest ?? stream.starting)))
        this.#streams.delete(name);
    };
  }

  /**
   * Notes a PAUSE or an UNSUBSCRIBE. If no other tab wants the stream, the command must go to the server, and this returns
   * the function that notes its reply.
   */
  stop(tab: string, name: string): ((ok: boolean) => void) | undefined {
    const stream = this.#stream(name);
    const wanted = this.#concerned(name, stream).some((other) => other !== tab && stream.parts.get(other) !== "paused");
    if (isTopic(name)) {
      stream.parts.delete(tab);
      if (!wanted) this.#streams.delete(name);
      return wanted ? undefined : () => undefined;
    }
    const pause = (ok: boolean) => {
      if (ok && stream.parts.get(tab) !== "subscribing" && this.#tabs.has(tab)) stream.parts.set(tab, "paused");
      if (!ok || wanted) return;
      // A tab that has come meanwhile must start the stream again.
      Object.assign(stream, { stopped: true, starting: false });
      for (const other of having(stream, "reading")) this.#interrupt(other, name, stream);
      this.#beginWaiting(name, stream);
    };
    if (!wanted) return pause;
    pause(true);
    return undefined;
  }

  /** The tabs that get a frame without a cursor: all, unless it is an ephemeral message to a topic. */
  audience(to = ""): string[] {
    return isTopic(to) ? having(this.#streams.get(to), "reading") : [...this.#tabs.keys()];
  }

  /** Passes on a frame of a stream. */
  receive(frame: pb.Command, at: pb.Cursor, data: Uint8Array): void {
    const name = at.stream;
    const stream = isTopic(name) ? this.#streams.get(name) : this.#stream(name);
    if (!stream) return;
    if (frame.type === CommandType.END) {
      this.#end(name, stream, data);
      return;
    }
    const isLive = frame.type === CommandType.LIVE;
    this.#advance(name, stream, at, isLive);
    if (frame.type === CommandType.BEGIN) this.#passBegin(name, stream, frame, at, data);
    else this.#outputs.toTabs(having(stream, "reading"), data);
    if (isLive) Object.assign(stream, { live: true, reachedHead: true });
    if (isLive || frame.type === CommandType.BEGIN) this.#beginWaiting(name, stream);
  }

  #advance(name: string, stream: SharedStream, at: pb.Cursor, isHead: boolean): void {
    const { furthest } = stream;
    const goneBack = furthest !== undefined && hasGoneBack(furthest, at, isHead);
    // The server tells only the owner that entries were lost, so the others must ask.
    if (goneBack) for (const tab of having(stream, "reading")) this.#interrupt(tab, name, stream);
    if (goneBack || furthest?.epoch !== at.epoch) Object.assign(stream, { furthest: at, reachedHead: false });
    else if (at.seq > furthest.seq) stream.furthest = at;
  }

  #passBegin(name: string, stream: SharedStream, frame: pb.Command, at: pb.Cursor, data: Uint8Array): void {
    const { owner, starting, parts } = stream;
    Object.assign(stream, { starting: false, live: false });
    let tabs = having(stream, "reading");
    if (owner === undefined) {
      Object.assign(stream, { furthest: at, reachedHead: false });
      const fresh = tryDecode(pb.BeginSchema, frame.data)?.reason === BeginReason.FRESH;
      // It may be a group that has just been joined, of which even a tab that starts at the head must get every entry.
      for (const tab of this.#concerned(name, stream).filter((tab) => !parts.has(tab))) {
        if (fresh && (!this.#fromHead || this.#tabs.get(tab)?.fromHead)) tabs.push(tab);
        else this.#interrupt(tab, name, stream);
      }
    } else if (starting) {
      tabs = parts.get(owner) === "beginning" ? [owner] : [];
    } else {
      for (const tab of tabs) if (tab !== owner) this.#interrupt(tab, name, stream);
      tabs = having(stream, "reading");
    }
    for (const tab of tabs) parts.set(tab, "reading");
    this.#outputs.toTabs(tabs, data);
  }

  #end(name: string, stream: SharedStream, data: Uint8Array): void {
    const { owner, parts } = stream;
    const ended = [];
    for (const tab of [...having(stream, "reading"), ...having(stream, "beginning")]) {
      if (owner === undefined ? parts.get(tab) === "reading" : tab === owner) ended.push(tab);
      else this.#interrupt(tab, name, stream); // It may not have all the entries before the end.
    }
    for (const tab of ended) parts.delete(tab);
    if (parts.size === 0) this.#streams.delete(name);
    else this.#streams.set(name, { parts });
    this.#outputs.toTabs(ended, data);
  }

  /**
   * Starts a stream for the tabs whose cursors the server has not seen. A tab without a cursor waits until the head is known,
   * which also shows that this is no group that the user has left.
   */
  #beginWaiting(name: string, stream: SharedStream): void {
    const { parts, furthest, reachedHead, stopped, waitedFrom } = stream;
    if (stream.starting) return;
    stream.waitedFrom = undefined;
    for (const tab of this.#concerned(name, stream)) {
      if (parts.has(tab) && parts.get(tab) !== "beginning") continue;
      if (!parts.has(tab) && !reachedHead && !stopped) {
        stream.waitedFrom = waitedFrom ?? furthest;
        continue;
      }
      const atHead = !parts.has(tab) && reachedHead === true && this.#tabs.get(tab)?.fromHead === true;
      const reason = atHead ? BeginReason.FRESH : BeginReason.RESUMED;
      // Any entry that was replayed while the tab waited may have been stored after its login.
      const start = (atHead ? waitedFrom : undefined) ?? furthest;
      // For a topic, a gate that wants only the latest would agree with any position, and could miss that entry.
      const known = !isTopic(name) && start && furthest;
      parts.set(tab, "reading");
      if (known) this.#send(tab, CommandType.BEGIN, start, encode(pb.BeginSchema, { reason }));
      if (!known || stopped || !equals(pb.CursorSchema, start, furthest)) this.#interrupt(tab, name, stream);
      else if (stream.live) this.#send(tab, CommandType.LIVE, furthest);
    }
  }

  /** Makes a tab subscribe again, by a BEGIN that agrees with no cursor. */
  #interrupt(tab: string, name: string, stream: SharedStream): void {
    stream.parts.set(tab, "subscribing");
    const begin = encode(pb.BeginSchema, { reason: BeginReason.RESUMED });
    this.#send(tab, CommandType.BEGIN, create(pb.CursorSchema, { stream: name }), begin);
  }

  /** The tabs that may want a stream: a topic's followers, or else all. */
  #concerned(name: string, { parts }: SharedStream): string[] {
    return [...(isTopic(name) ? parts : this.#tabs).keys()];
  }

  #send(tab: string, type: pb.CommandType, cursor: pb.Cursor, data = new Uint8Array()): void {
    this.#outputs.toTabs([tab], encode(pb.CommandSchema, { type, cursor, data }));
  }

  #stream(name: string): SharedStream {
    let stream = this.#streams.get(name);
    if (!stream) this.#streams.set(name, (stream = { parts: new Map() }));
    return stream;
  }
}

const isTopic = (name: string): boolean => name.startsWith("topic:");

function having(stream: SharedStream | undefined, wanted: Part): string[] {
  return [...(stream?.parts ?? [])].filter(([, part]) => part === wanted).map(([tab]) => tab);
}

/** Whether a position, which may be the stream's head, shows that the server has lost entries which it had sent. */
function hasGoneBack(furthest: pb.Cursor, at: pb.Cursor, isHead: boolean): boolean {
  if (furthest.epoch !== at.epoch) return false; // Gates see that by themselves.
  if (furthest.seq !== at.seq) return isHead && at.seq < furthest.seq;
  return furthest.tag !== at.tag && furthest.tag !== 0 && at.tag !== 0;
}
