import { Code, invalid, RefusedError } from "../errors.js";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "../manager.js";
import { checkId, decodeTime, encode, refusal, tryDecode } from "../wire.js";
import type { Commands } from "./commands.js";
import type { Presence } from "./types.js";

/** What the name of a watch, as a stream, starts with. */
const PREFIX = "presence:";
/** The most users in one WATCH. */
const BATCH = 200;
/** The codes of an END after which the user is watched again. 3 is from a server that does not know the name. */
const PASSING_CODES: number[] = [Code.InvalidArgument, Code.Internal, Code.Unavailable];

interface Watch {
  readonly userId: string;
  /** How many calls of `add` have asked for it and not failed. */
  calls: number;
  /** A server has accepted it, so it is sent again after each login. Until then, its call does the retrying. */
  accepted: boolean;
  latest?: Presence;
}

/** The sending again of watches, on one connection. */
interface Renewal {
  /** Aborts at the next login, which starts over. */
  readonly abort: AbortController;
  readonly due: Set<Watch>;
  running: boolean;
  /** How many rounds have waited since the login, or since a presence last changed. It sets the backoff. */
  failures: number;
}

/** The users whose presence the application watches. The server bounds their number, as streams of the connection. */
export class Watches {
  readonly #manager: Manager;
  readonly #commands: Commands;
  readonly #watches = new Map<string, Watch>();
  #renewal = newRenewal();

  constructor(manager: Manager, commands: Commands) {
    this.#manager = manager;
    this.#commands = commands;
    manager.onLogin = () => this.#loggedIn();
    manager.intercept = (frame) => this.#receive(frame);
  }

  latest(userId: string): Presence | undefined {
    return this.#watches.get(userId)?.latest;
  }

  async add(userIds: readonly string[], signal?: AbortSignal): Promise<void> {
    checkUsers(userIds);
    signal?.throwIfAborted();
    // Record the watches first, as their PRESENCE frames can be handled before the call has seen its reply.
    const watches = [...new Set(userIds)].map((userId) => {
      const watch = this.#watches.get(userId) ?? { userId, calls: 0, accepted: false };
      this.#watches.set(userId, watch);
      watch.calls++;
      return watch;
    });
    let sent = 0;
    try {
      for (const batch of batches(watches)) {
        sent += batch.length;
        await this.#send(batch, signal);
      }
    } catch (error) {
      const dropped = watches.filter((watch) => --watch.calls === 0 && this.#isCurrent(watch));
      for (const { userId } of dropped) this.#watches.delete(userId);
      // A refusal changed nothing. After any other error, the server may have the batch that was under way.
      const unknown = new Set(error instanceof RefusedError ? [] : watches.slice(0, sent));
      void this.#sendRemovals(
        dropped.filter((watch) => watch.accepted || unknown.has(watch)).map(({ userId }) => userId),
      );
      throw error;
    }
  }

  remove(userIds: readonly string[]): void {
    checkUsers(userIds);
    void this.#sendRemovals(userIds.filter((userId) => this.#watches.delete(userId)));
  }

  /** Takes a frame that is not a reply, and returns whether it was about presence. */
  #receive(frame: pb.Command): boolean {
    const stream = frame.cursor?.stream;
    if (stream === undefined && frame.type === pb.CommandType.PRESENCE) {
      const presence = tryDecode(pb.PresenceSchema, frame.data);
      if (presence) this.#report(presence);
      return true;
    }
    if (!stream?.startsWith(PREFIX)) return false;
    const watch = frame.type === pb.CommandType.END && this.#watches.get(stream.slice(PREFIX.length));
    if (watch && PASSING_CODES.includes(frame.code)) this.#renew([watch], true);
    else if (watch) this.#end(watch, refusal(frame));
    return true;
  }

  #report({ userId, online, lastSeen }: pb.Presence): void {
    const watch = this.#watches.get(userId);
    if (!watch) return;
    const presence: Presence = { userId, status: online ? "online" : "offline", lastSeen: decodeTime(lastSeen) };
    const { latest } = watch;
    if (latest?.status === presence.status && latest.lastSeen?.getTime() === presence.lastSeen?.getTime()) return;
    this.#renewal.failures = 0;
    watch.latest = Object.freeze(presence);
    this.#manager.events.emit("presence", presence);
  }

  #end(watch: Watch, error: Error): void {
    if (!this.#isCurrent(watch)) return;
    this.#watches.delete(watch.userId);
    this.#manager.events.emit("presence", { userId: watch.userId, status: "ended", error });
  }

  #loggedIn(): void {
    this.#renewal.abort.abort();
    this.#renewal = newRenewal();
    this.#renew(
      [...this.#watches.values()].filter(({ accepted }) => accepted),
      false,
    );
  }

  /** Has these watches sent again. One loop sends all that are due, so that many ENDs at once cost few commands. */
  #renew(watches: Watch[], backOff: boolean): void {
    const renewal = this.#renewal;
    for (const watch of watches) renewal.due.add(watch);
    // The loop throws only at the next login, or when the client has closed.
    if (!renewal.running) this.#runRenewal(renewal, backOff).catch(() => undefined);
  }

  async #runRenewal(renewal: Renewal, backOff: boolean): Promise<void> {
    renewal.running = true;
    for (; renewal.due.size > 0; backOff = true) {
      if (backOff) await this.#manager.backOff(renewal.failures++, renewal.abort.signal);
      const due = [...renewal.due];
      renewal.due.clear();
      for (const batch of batches(due)) await this.#resend(renewal, batch);
    }
    renewal.running = false;
  }

  /** Sends a batch again. One refused user fails the whole command, so each is then tried alone. */
  async #resend(renewal: Renewal, batch: Watch[]): Promise<void> {
    try {
      await this.#send(batch, renewal.abort.signal);
    } catch (error) {
      if (!(error instanceof RefusedError)) throw error;
      for (const watch of batch) {
        if (batch.length > 1 && error.code !== Code.Unimplemented) await this.#resend(renewal, [watch]);
        else if (error.code === Code.Internal) renewal.due.add(watch);
        else this.#end(watch, error);
      }
    }
  }

  /** Sends WATCH. Each attempt leaves out the users who have been removed since the last. */
  async #send(batch: Watch[], signal?: AbortSignal): Promise<void> {
    await this.#commands.retry(async (connection) => {
      const add = batch.filter((watch) => this.#isCurrent(watch)).map(({ userId }) => userId);
      if (add.length > 0) await connection.call(pb.CommandType.WATCH, encode(pb.WatchCommandSchema, { add }), signal);
    }, signal);
    for (const watch of batch) watch.accepted = true;
  }

  /** Tells the server to stop. A failure does little harm: the frames are ignored, and the next login forgets them. */
  async #sendRemovals(userIds: string[]): Promise<void> {
    if (!this.#manager.current) return;
    const { signal } = this.#renewal.abort;
    const sending = batches(userIds).map((batch) =>
      this.#commands.retry(async (connection) => {
        const remove = batch.filter((userId) => !this.#watches.has(userId));
        if (remove.length === 0) return;
        await connection.call(pb.CommandType.WATCH, encode(pb.WatchCommandSchema, { remove }), signal);
      }, signal),
    );
    await Promise.allSettled(sending);
  }

  #isCurrent(watch: Watch): boolean {
    return this.#watches.get(watch.userId) === watch;
  }
}

function newRenewal(): Renewal {
  return { abort: new AbortController(), due: new Set(), running: false, failures: 0 };
}

function checkUsers(userIds: readonly string[]): void {
  // A single string would be taken for its letters.
  if (typeof userIds === "string") throw invalid("the user IDs must be an array");
  for (const userId of userIds) checkId("a user ID", userId);
}

function batches<T>(items: T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / BATCH) }, (_, i) => items.slice(i * BATCH, (i + 1) * BATCH));
}
