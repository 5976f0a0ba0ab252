import { dial } from "#dial";
import type { Cursor, Socket, Update } from "./types.js";
import { checkId } from "./wire.js";

/** An application's durable state, with the cursors that say how much of each stream it reflects. */
export interface Store<WithEvents extends boolean = boolean> {
  /** The last committed cursor of each stream. Asked for each connection, and after a failed commit. */
  cursors(): Iterable<Cursor> | Promise<Iterable<Cursor>>;
  /**
   * Applies the update and saves its cursor, both or neither. It may throw when it does not know which: the client
   * pauses the stream, asks for the cursors, and resumes from there. Calls never overlap.
   */
  commit(update: Update<WithEvents>): void | Promise<void>;
  /**
   * As `commit`, for 2 to 256 entries that follow each other in one stream: applies all of them and saves the last
   * one's cursor, or does neither. A store that has it gets a backlog in few transactions.
   */
  commitBatch?(updates: readonly Update<WithEvents>[]): void | Promise<void>;
}

/** Times are in milliseconds. */
export interface ClientOptions<WithEvents extends boolean = boolean> {
  /** The gateway, as `ws://host:port` or `wss://host`. */
  url: string | URL;
  /** A function is asked for each login, and again before its token expires. If it throws, it is asked again later. */
  token: string | (() => string | Promise<string>);
  /** A login replaces the user's earlier connection from the same device. By default each connection is its own. */
  deviceId?: string | undefined;
  /** Passed to the application's authenticate hook. */
  loginExtra?: Uint8Array | undefined;
  /**
   * Receives each update, one at a time, with cursors kept in memory: a new client starts from the oldest entry that
   * the server retains. An update for which it throws or rejects comes again later.
   */
  onUpdate?: ((update: Update<NoInfer<WithEvents>>) => unknown) | undefined;
  /** Takes the place of `onUpdate` when cursors must outlive the page or the process. */
  store?: Store<NoInfer<WithEvents>> | undefined;
  /**
   * A client that has no cursor for the inbox yet starts it and the groups at their newest entry, and not at their
   * oldest. The conversation list and timelines read what came before.
   */
  fromHead?: boolean | undefined;
  /**
   * Reports marks, receipts, amendments and settings as updates of kind `event`, and not as `unknown`. It changes the
   * type of updates, so it must be a literal. The conversation list and timelines do not need it.
   */
  events?: (boolean extends WithEvents ? never : WithEvents) | undefined;
  /** The wait before the first retry, which doubles with each failure and is jittered. The default is 250. */
  minBackoff?: number | undefined;
  /** The longest wait before a retry. The default is 15,000. */
  maxBackoff?: number | undefined;
  /** Bounds a call of `token`, a dial, a login, and the silence after a heartbeat. The default is 30,000. */
  timeout?: number | undefined;
  /**
   * The most received bytes that wait for the application. From an eighth of it, streams are paused; what still does
   * not fit is fetched again. The default is 32 MiB.
   */
  bufferBytes?: number | undefined;
  /** Opens a WebSocket, for a proxy, headers or TLS settings of your own. It should refuse messages above the limit. */
  dial?: ((url: string, maxMessageBytes: number) => Socket) | undefined;
}

export type Settings = ReturnType<typeof resolveOptions>;

/** Checks the options and fills in the defaults. */
export function resolveOptions(options: ClientOptions<true>) {
  const { token, store, onUpdate, deviceId = "", timeout = 30_000, bufferBytes = 32 << 20 } = options;
  const maxBackoff = options.maxBackoff ?? Math.max(15_000, options.minBackoff ?? 0);
  const minBackoff = options.minBackoff ?? 250;
  const url = String(options.url);
  // The URL stays out of the error, as it may hold credentials.
  if (!/^wss?:\/\/[^/#][^#]*$/i.test(url) || !parses(url)) {
    throw new TypeError("url must have the form ws://host:port or wss://host");
  }
  if (typeof token !== "string" && typeof token !== "function") {
    throw new TypeError("token must be a string or a function");
  }
  if (store && onUpdate) {
    throw new TypeError("give store or onUpdate, not both: the store's commit takes the place of onUpdate");
  }
  for (const [name, value] of Object.entries({ minBackoff, maxBackoff, timeout, bufferBytes })) {
    if (!Number.isFinite(value) || value <= 0) throw new RangeError(`${name} must be a positive number`);
  }
  if (deviceId !== "") checkId("deviceId", deviceId);

  return {
    url,
    token: typeof token === "string" ? () => token : token,
    deviceId,
    loginExtra: options.loginExtra ?? new Uint8Array(),
    store: store ?? memoryStore(onUpdate),
    fromHead: options.fromHead ?? false,
    events: options.events ?? false,
    timeout,
    bufferBytes,
    dial: options.dial ?? dial,
    /** The wait after so many earlier failures: by default 125 to 250, then 250 to 500, and up to 7,500 to 15,000. */
    backoff: (failures: number) =>
      Math.ceil(Math.min(minBackoff * 2 ** failures, maxBackoff) * (1 - Math.random() / 2)),
  };
}

function parses(url: string): boolean {
  try {
    return new URL(url).host !== "";
  } catch {
    return false;
  }
}

function memoryStore(onUpdate: ClientOptions<true>["onUpdate"]): Store<true> {
  const cursors = new Map<string, Cursor>();
  return {
    cursors: () => cursors.values(),
    async commit(update) {
      await onUpdate?.(update);
      cursors.set(update.cursor.stream, update.cursor);
    },
  };
}
