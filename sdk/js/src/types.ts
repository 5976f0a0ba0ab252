import type { ConversationEvent, PresenceEvent } from "./conversations/types.js";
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
  /** The message that this one answers. The send fails with code 12 if the server would drop it. */
  replyTo?: MessageRef | undefined;
}

/** Names a message within its conversation, in the same way for everyone in it. Any `Message` will do as one. */
export interface MessageRef {
  /** Empty for a message without a sender. */
  readonly from: string;
  readonly id: string;
}

/** The users who have reacted to a message with one key, such as an emoji. */
export interface Reaction {
  readonly key: string;
  readonly count: number;
  /** In the order in which they reacted. */
  readonly users: readonly string[];
}

/** A message as received. The optional fields are absent from one that is no reply and has never been amended. */
export interface Message {
  readonly id: string;
  /** The sender's user ID. */
  readonly from: string;
  readonly to: Stream;
  readonly content: string;
  readonly extra: Uint8Array;
  readonly type: number;
  readonly sentAt: Date;
  /** It rises from 0 with each edit, recall or reaction. Of two versions, keep the one with the higher revision. */
  readonly revision?: number;
  /** It has been taken back, and has no content, extra, reactions or `replyTo`. */
  readonly recalled?: boolean;
  /** When it was last edited, if ever. */
  readonly editedAt?: Date | undefined;
  readonly reactions?: readonly Reaction[];
  readonly replyTo?: MessageRef | undefined;
}

/** An entry that changes a conversation. Without the option `events`, it is reported as `unknown` instead. */
export interface EventEntry {
  readonly kind: "event";
  readonly cursor: Cursor;
  readonly event: ConversationEvent;
}

/**
 * `T` if the option `events` is known to be true. `WithEvents` is `boolean` by default, which does not count: that is
 * also what the compiler fills in for `InstanceType<typeof Client>`, so a program that never opts in has one `Client`.
 */
type IfEvents<WithEvents extends boolean, T> = boolean extends WithEvents ? never : WithEvents extends true ? T : never;

/** An entry of a stream. One that this version cannot read is `unknown`, and moves the cursor like any other. */
export type Entry<WithEvents extends boolean = boolean> =
  | IfEvents<WithEvents, EventEntry>
  | ({ readonly cursor: Cursor } & (
      | { readonly kind: "message"; readonly message: Message }
      | { readonly kind: "membership"; readonly group: string; readonly added: string[]; readonly removed: string[] }
      | { readonly kind: "unknown"; readonly type: number; readonly data: Uint8Array }
    ));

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

/** What the application commits. It moves one stream from `previous` to `cursor`. `Update<true>` includes events. */
export type Update<WithEvents extends boolean = boolean> = (Entry<WithEvents> | Begin) & {
  readonly previous: Cursor | undefined;
};

/**
 * How a topic catches up.
 *
 * - `replay`: every entry after the committed cursor; without a usable one, from the snapshot or the oldest entry.
 * - `snapshot`: sets the cursor aside and starts at the snapshot or the oldest entry; from there on, as `replay`.
 * - `latest`: starts with the newest entry, and skips to the newest whenever the client is behind.
 */
export type Recovery = "replay" | "snapshot" | "latest";

export interface HistoryPage<WithEvents extends boolean = boolean> {
  /** Newest first. */
  readonly entries: Entry<WithEvents>[];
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

/** The events of the connection and its streams, by name. */
export interface Events<WithEvents extends boolean = boolean> {
  state: State;
  stream: StreamEvent;
  /** An update has been committed. */
  committed: Update<WithEvents>;
  /** A message that is not stored, such as "typing". */
  ephemeral: Message;
}

/**
 * All of a client's events, by name. None follows the state `closed`. New names go here and not in `Events`, which
 * programs may cover exhaustively.
 */
export interface ClientEvents<WithEvents extends boolean = boolean> extends Events<WithEvents> {
  /** A watched user has come or gone, or can no longer be watched. */
  presence: PresenceEvent;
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
