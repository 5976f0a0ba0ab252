import { create } from "@bufbuild/protobuf";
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
  /** The tab whose cursor the next BEGIN answers. Without one, a BEGIN is the server's own news. */
  asker?: string | undefined;
  /** How far the server has sent. It is undefined before the first BEGIN. */
  at?: pb.Cursor;
  /** The furthest that it has sent in this epoch, before any restart. */
  furthest?: pb.Cursor;
  live?: boolean;
  /** The server has been asked to send no more. */
  stopped?: boolean;
}

/**
 * Shares the streams of one connection among tabs whose cursors may differ. It leaves most of that to their gates: every
 * reader gets every entry, skips those that it has, and at a gap subscribes again from its own cursor, which restarts
 * the stream for all. The tab that is furthest behind has the last word, and the others wait for it to catch up.
 *
 * Only a BEGIN is not for everyone, since it answers one tab's cursor. The others get one that says where the stream
 * is. A gate takes that if it agrees with its own cursor, and otherwise subscribes, so that the server judges.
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
      if (first) stream.asker = tab;
    }
    for (const [name, stream] of this.#streams) {
      if (stream.asker === undefined && (stream.at ?? stream.parts.has(tab))) this.#begin(tab, name, stream);
    }
  }

  /** Forgets a tab, and returns the topics that no other follows. */
  remove(tab: string): string[] {
    this.#tabs.delete(tab);
    const abandoned = [...this.#streams].filter(
      ([name, { parts }]) => parts.delete(tab) && parts.size === 0 && isTopic(name),
    );
    return abandoned.map(([name]) => (this.#streams.delete(name), name));
  }

  /** Notes a SUBSCRIBE, and returns the function that notes its reply. */
  subscribe(tab: string, name: string): (ok: boolean) => void {
    const stream = this.#stream(name);
    stream.parts.set(tab, "subscribing");
    return (ok) => {
      const current = this.#stream(name);
      if (ok) Object.assign(current, { asker: tab, stopped: false });
      if (ok && current.parts.has(tab)) current.parts.set(tab, "beginning");
      else if (!ok) current.parts.delete(tab);
      if (current.parts.size === 0 && (isTopic(name) || !current.at)) this.#streams.delete(name);
    };
  }

  /**
   * Notes a PAUSE or an UNSUBSCRIBE. If no other tab wants the stream, the command must go to the server, and this returns
   * the function that notes its reply.
   */
  stop(tab: string, name: string): ((ok: boolean) => void) | undefined {
    const stream = this.#stream(name);
    const wanted = [...stream.parts].some(([other, part]) => other !== tab && part !== "paused");
    if (isTopic(name)) {
      stream.parts.delete(tab);
      if (!wanted) this.#streams.delete(name);
      return wanted ? undefined : () => undefined;
    }
    const pause = (ok: boolean) => {
      if (ok && stream.parts.get(tab) !== "subscribing" && this.#tabs.has(tab)) stream.parts.set(tab, "paused");
      if (ok && !wanted) stream.stopped = true;
      // A tab that has come meanwhile must start the stream again.
      if (stream.stopped) for (const other of readers(stream)) this.#interrupt(other, name, stream);
    };
    if (!wanted) return pause;
    pause(true);
    return undefined;
  }

  /** The tabs that get a frame without a cursor: all, unless it is an ephemeral message to a topic. */
  audience(to = ""): string[] {
    return isTopic(to) ? readers(this.#streams.get(to)) : [...this.#tabs.keys()];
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
    const { asker, furthest } = stream;
    if (frame.type === CommandType.BEGIN && asker === undefined) {
      stream.furthest = at;
    } else if (furthest && hasGoneBack(furthest, at, frame.type === CommandType.LIVE)) {
      // The server tells only the tab that restarted the stream, so the others must ask.
      for (const tab of readers(stream)) this.#interrupt(tab, name, stream);
      stream.furthest = at;
    } else if (furthest?.epoch !== at.epoch || at.seq > furthest.seq) {
      stream.furthest = at;
    }
    stream.at = at;
    if (frame.type !== CommandType.BEGIN) {
      if (frame.type === CommandType.LIVE) stream.live = true;
      this.#outputs.toTabs(readers(stream), data);
      return;
    }

    Object.assign(stream, { asker: undefined, live: false });
    const fresh = tryDecode(pb.BeginSchema, frame.data)?.reason === BeginReason.FRESH;
    for (const [tab, { fromHead }] of this.#tabs) {
      const part = stream.parts.get(tab);
      const isNews = asker === undefined && (part === "reading" || (!part && fresh && fromHead === this.#fromHead));
      if (tab === asker ? part === "beginning" : isNews && (part !== undefined || !isTopic(name))) {
        stream.parts.set(tab, "reading");
        this.#outputs.toTabs([tab], data);
      } else if (part === "beginning" || !part) {
        this.#begin(tab, name, stream);
      }
    }
  }

  #end(name: string, stream: SharedStream, data: Uint8Array): void {
    const { parts } = stream;
    const tabs = [...(isTopic(name) ? parts : this.#tabs).keys()].filter((tab) => parts.get(tab) !== "subscribing");
    for (const tab of tabs) parts.delete(tab);
    if (parts.size === 0) this.#streams.delete(name);
    else this.#streams.set(name, { parts });
    this.#outputs.toTabs(tabs, data);
  }

  /** Starts a stream for a tab whose cursor the server has not seen. */
  #begin(tab: string, name: string, stream: SharedStream): void {
    const { at, parts } = stream;
    if (isTopic(name) && !parts.has(tab)) return;
    if (isTopic(name) || !at || stream.stopped) {
      this.#interrupt(tab, name, stream);
      return;
    }
    const reason = !parts.has(tab) && this.#tabs.get(tab)?.fromHead ? BeginReason.FRESH : BeginReason.RESUMED;
    parts.set(tab, "reading");
    this.#send(tab, CommandType.BEGIN, at, encode(pb.BeginSchema, { reason }));
    if (stream.live) this.#send(tab, CommandType.LIVE, at);
  }

  /** Makes a tab subscribe again, by a BEGIN that agrees with no cursor. */
  #interrupt(tab: string, name: string, stream: SharedStream): void {
    stream.parts.set(tab, "subscribing");
    const begin = encode(pb.BeginSchema, { reason: BeginReason.RESUMED });
    this.#send(tab, CommandType.BEGIN, create(pb.CursorSchema, { stream: name }), begin);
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

function readers(stream: SharedStream | undefined): string[] {
  return [...(stream?.parts ?? [])].filter(([, part]) => part === "reading").map(([tab]) => tab);
}

/** Whether a position, which may be the stream's head, shows that the server has lost entries which it had sent. */
function hasGoneBack(furthest: pb.Cursor, at: pb.Cursor, isHead: boolean): boolean {
  if (furthest.epoch !== at.epoch) return false; // Gates see that by themselves.
  if (furthest.seq !== at.seq) return isHead && at.seq < furthest.seq;
  return furthest.tag !== at.tag && furthest.tag !== 0 && at.tag !== 0;
}
