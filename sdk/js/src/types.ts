import type { ClosedError } from "./errors.js";

/** A user's inbox, a group or a topic. It is also the address of a message. */
export type Stream = `user:${string}` | `group:${string}` | `topic:${string}`;

/** A position in a stream. A store keeps all four fields. */
export interface Cursor {
  readonly stream: Stream;
  /** Changes when the stream is lost or deleted and starts again. Seqs of different epochs are unrelated. */
  readonly epoch: string;
  /** Entries are numbered from 1 without holes; 0 is before the first. */
  readonly seq: bigint;
  /** Tells this entry from another that got the same seq after the server's store lost recent writes. */
  readonly tag: number;
}

/** A message to send. Encoded, it is at most 64 KiB. */
export interface Draft {
  to: Stream;
  content?: string | undefined;
  extra?: Uint8Array | undefined;
  /** The application's own kind of message: a 32-bit integer. */
  type?: number | undefined;
  /** Within the dedupe window, a message is stored once for each sender, `to` and `id`. The default is random. */
  id?: string | undefined;
}

/** A message as received. */
export interface Message {
  readonly id: string;
  /** The sender's user ID. */
  readonly from: string;
  readonly to: Stream;
  readonly content: string;
  readonly extra: Uint8Array;
  readonly type: number;
  readonly sentAt: Date;
}

/** An entry of a stream. One that this version cannot read is `unknown`, and moves the cursor like any other. */
export type Entry = { readonly cursor: Cursor } & (
  | { readonly kind: "message"; readonly message: Message }
  | { readonly kind: "membership"; readonly group: string; readonly added: string[]; readonly removed: string[] }
  | { readonly kind: "unknown"; readonly type: number; readonly data: Uint8Array }
);

/** A stream starts, or starts over, after the cursor. A stream that simply resumes has no such update. */
export interface Begin {
  readonly kind: "begin";
  readonly cursor: Cursor;
  /** All but `fresh` mean that the application has missed entries, or has seen some that the server has lost. */
  readonly reason: "fresh" | "trimmed" | "new-epoch" | "diverged" | "rejoined" | "unknown";
  /** A topic's state up to and including the cursor. It replaces the application's own, even if it is empty. */
  readonly snapshot: Uint8Array | undefined;
  /**
   * The stream has earlier entries that the application lacks, and no snapshot covers them, so a total of the entries
   * that follow would be incomplete. The client always sets it; an update that a test constructs may leave it out.
   */
  readonly truncated?: boolean;
}

/** What the application commits. It moves one stream from `previous` to `cursor`. */
export type Update = (Entry | Begin) & { readonly previous: Cursor | undefined };

/**
 * How a topic catches up.
 *
 * - `replay`: every entry after the committed cursor; without a usable one, from the snapshot or the oldest entry.
 * - `snapshot`: sets the cursor aside and starts at the snapshot or the oldest entry; from there on, as `replay`.
 * - `latest`: starts with the newest entry, and skips to the newest whenever the client is behind.
 */
export type Recovery = "replay" | "snapshot" | "latest";

export interface HistoryPage {
  /** Newest first. */
  readonly entries: Entry[];
  /** Whether there are older ones: ask again before the last entry's seq. */
  readonly more: boolean;
}

/** The state of the connection. `retryIn` is in milliseconds. */
export type State =
  | { readonly status: "idle" | "connecting" | "suspended" }
  | { readonly status: "connected"; readonly userId: string }
  | { readonly status: "disconnected"; readonly error: Error; readonly retryIn: number }
  | { readonly status: "closed"; readonly error: ClosedError };

/**
 * A change of one stream.
 *
 * - `live`: all that the server had is committed. It comes again after each reconnect or interruption.
 * - `interrupted`: a commit failed, or the server cannot serve the stream now. The client will resume it.
 * - `ended`: the user may no longer follow it.
 */
export type StreamEvent =
  | { readonly stream: Stream; readonly status: "live" }
  | { readonly stream: Stream; readonly status: "interrupted" | "ended"; readonly error: Error };

/** A client's events, by name. None follows the state `closed`. */
export interface Events {
  state: State;
  stream: StreamEvent;
  /** An update has been committed. */
  committed: Update;
  /** A message that is not stored, such as "typing". */
  ephemeral: Message;
}

export interface CallOptions {
  /** Ends the wait, which is otherwise as long as the client is open. */
  signal?: AbortSignal | undefined;
}

/** The part of a WebSocket that the client uses. The browser's and that of the `ws` package both fit. */
export interface Socket {
  binaryType: string;
  addEventListener(type: "open" | "message" | "error" | "close", listener: (event: unknown) => void): void;
  send(data: Uint8Array<ArrayBuffer>): void;
  close(code: number): void;
  /** Ends the connection without a close frame, where the platform can. */
  terminate?(): void;
}
