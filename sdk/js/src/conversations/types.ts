import type { CallOptions, Cursor, Message, MessageRef, Reaction } from "../types.js";

/**
 * A peer, a group, or `system` for the direct messages that have no sender. Its seqs are those of the group's stream,
 * or else of the user's own inbox.
 */
export type ConversationId = `user:${string}` | `group:${string}` | "system";

/** Where a message is stored, which is all that a mark or an amendment needs. */
export interface MessagePosition {
  readonly conversation: ConversationId;
  readonly cursor: Cursor;
}

/** A message of a conversation, as it stands now and with where it is stored. */
export interface ConversationMessage extends Message, MessagePosition {
  readonly revision: number;
  readonly recalled: boolean;
  readonly reactions: readonly Reaction[];
}

/** A row of the conversation list. */
export interface Conversation {
  readonly id: ConversationId;
  /** The newest message, which may be a recalled one. Undefined if there is none, or it has expired. */
  readonly last: ConversationMessage | undefined;
  /** The seq of the newest message, even if it has expired. 0 if there is none. */
  readonly lastSeq: bigint;
  /** When the newest message was sent. In a group without one, when the user joined. */
  readonly activeAt: Date | undefined;
  /** How many messages from others come after `unreadAfter` and are not recalled. */
  readonly unread: number;
  /** How far the user has read. Sending a message moves it there. */
  readonly readSeq: bigint;
  /** Where to draw the line for new messages: `readSeq`, or the seq of the user's joining if that is higher. */
  readonly unreadAfter: bigint;
  /** In a direct conversation, the newest of the user's messages that the peer has read. */
  readonly peerReadSeq: bigint;
  readonly muted: boolean;
  readonly pinned: boolean;
  /** It is left out of the list until its next message. */
  readonly hidden: boolean;
  /** The user has blocked the peer. */
  readonly blocked: boolean;
  /** How far into the conversation's stream the row reaches. */
  readonly asOf: Cursor;
  /** How far into the inbox, where marks and settings come, the row is known to reach. */
  readonly inboxAsOf: Cursor;
}

export interface PageQuery extends CallOptions {
  /** The most wanted. The server has a default and a maximum. */
  limit?: number | undefined;
  /** The `nextPageToken` of the page before. */
  pageToken?: string | undefined;
}

export interface ConversationsQuery extends PageQuery {
  /** Up to 200 conversations to give in place of a page, hidden or not. */
  only?: readonly ConversationId[] | undefined;
  /** Up to 1,000 conversations to leave out of both the page and `totalUnread`. */
  except?: readonly ConversationId[] | undefined;
  /** Lists what a page otherwise leaves out: the hidden, and users who are muted or blocked but have no message. */
  hidden?: boolean | undefined;
}

export interface ConversationsPage {
  /** Pinned first, then the most recently active. */
  readonly conversations: Conversation[];
  /** Undefined on the last page. */
  readonly nextPageToken: string | undefined;
  /** The unread of all conversations that are not muted, on this page or not. */
  readonly totalUnread: number;
  /** How far into the inbox the page reaches. */
  readonly inboxAsOf: Cursor;
}

/** Give at most one of `before`, `after` and `around`. With none, the page has the newest messages. */
export interface MessagesQuery extends CallOptions {
  /** Only messages below this seq. */
  before?: bigint | undefined;
  /** Only messages above this seq. */
  after?: bigint | undefined;
  /** This message and those on both sides of it. */
  around?: MessageRef | undefined;
  /** The most wanted: by default 50, and never more than 500. */
  limit?: number | undefined;
}

export interface MessagesPage {
  /** Newest first; with `after`, oldest first. */
  readonly messages: ConversationMessage[];
  /** Whether there are messages beyond the last one. */
  readonly more: boolean;
  /** With `around`, whether there are messages newer than the first one. */
  readonly moreNewer: boolean;
}

export interface Member {
  readonly userId: string;
  /** How far they have read. 0 if they have neither marked nor sent anything. */
  readonly readSeq: bigint;
}

export interface MembersPage {
  /** Sorted by ID. */
  readonly members: Member[];
  /** Undefined on the last page. */
  readonly nextPageToken: string | undefined;
  /** How many members the group has. */
  readonly total: number;
}

/** What a message becomes. A field that is left out becomes empty. */
export interface Edit {
  content?: string | undefined;
  extra?: Uint8Array | undefined;
}

/** The user's own settings of a conversation. */
export interface ConversationSettings {
  /** Leaves it out of `totalUnread` and of push notifications. */
  muted?: boolean | undefined;
  pinned?: boolean | undefined;
  /** Leaves it out of the list until its next message. */
  hidden?: boolean | undefined;
  /** For a peer: refuses their messages, edits and reactions, and their watching of the user's presence. */
  blocked?: boolean | undefined;
}

/** The user has read further, on this device or another. `unread` is the count that this leaves, at `asOf`. */
export interface MarkEvent {
  readonly kind: "mark";
  readonly conversation: ConversationId;
  readonly readSeq: bigint;
  readonly unread: number;
  readonly asOf: Cursor;
}

/** The peer has read further. */
export interface ReceiptEvent {
  readonly kind: "receipt";
  readonly conversation: ConversationId;
  readonly peerReadSeq: bigint;
}

/** The message at `seq` has been edited, recalled or reacted to. */
export interface AmendmentEvent {
  readonly kind: "amendment";
  readonly conversation: ConversationId;
  readonly seq: bigint;
  /** The revision that this change made. */
  readonly revision: number;
  /** This change is the recall. */
  readonly recall: boolean;
  /** The message as it stands now, so perhaps at a later revision. If it is undefined, read it with `messages`. */
  readonly message: Message | undefined;
}

/** All of the user's settings of a conversation, after a change. */
export interface SettingsEvent {
  readonly kind: "settings";
  readonly conversation: ConversationId;
  readonly muted: boolean;
  readonly pinned: boolean;
  readonly blocked: boolean;
  /** If set, the conversation is hidden while it has no message after this cursor. */
  readonly hiddenAt: Cursor | undefined;
}

/** The user may now read a group's messages from before they joined. */
export interface HistoryShownEvent {
  readonly kind: "history-shown";
  readonly conversation: ConversationId;
}

/** A change to a conversation. Later versions may add kinds. */
export type ConversationEvent = MarkEvent | ReceiptEvent | AmendmentEvent | SettingsEvent | HistoryShownEvent;

/** Whether a user is connected. */
export interface Presence {
  readonly userId: string;
  readonly status: "online" | "offline";
  /** For a user who is offline, when they last were online, if that is known. */
  readonly lastSeen: Date | undefined;
}

/** A watched user's presence, or the end of the watch, as when they have blocked this user. */
export type PresenceEvent = Presence | { readonly userId: string; readonly status: "ended"; readonly error: Error };

/** State that the client keeps up to date. The functions need no `this`, so they fit React's `useSyncExternalStore`. */
export interface Live<Snapshot> {
  /** The current state. It is never changed, and is the same object until something is different. */
  readonly getSnapshot: () => Snapshot;
  /** Adds a listener for each new snapshot, and returns the function that removes it. */
  readonly subscribe: (listener: (snapshot: Snapshot) => void) => () => void;
  /** Stops the updates, and fails the loads that wait. The last snapshot stays. */
  readonly close: () => void;
}

export interface ListOptions extends CallOptions {
  /** How many rows each load asks for, from 1 to 200. The default is 50. */
  pageSize?: number | undefined;
}

export interface ListSnapshot {
  /** Pinned first, then the most recently active. A row that has not changed is the same object as before. */
  readonly conversations: readonly Conversation[];
  /** The unread of all conversations that are not muted, loaded or not: the number for a badge. */
  readonly totalUnread: number;
  /** Whether `loadMore` has more to load. */
  readonly hasMore: boolean;
  /** Why the latest read from the server failed. Unless the client is closed it is retried, which clears this. */
  readonly error: Error | undefined;
}

/** The user's conversations, kept up to date. */
export interface ConversationList extends Live<ListSnapshot> {
  /** Adds the next page, if there is one. */
  readonly loadMore: (options?: CallOptions) => Promise<void>;
}

export interface TimelineOptions extends CallOptions {
  /** How many messages each load asks for, from 1 to 500. The default is 50. */
  pageSize?: number | undefined;
  /** Starts with this message and its neighbours, and not with the newest. */
  around?: MessageRef | undefined;
}

export interface TimelineSnapshot {
  /** Oldest first, and without a hole. A message that has not changed is the same object as before. */
  readonly messages: readonly ConversationMessage[];
  /** Whether the conversation has messages before these. */
  readonly hasOlder: boolean;
  /** Whether it has messages after these. While it does, new ones are not added. */
  readonly hasNewer: boolean;
  /** As in `ListSnapshot`. */
  readonly error: Error | undefined;
}

/** A run of one conversation's messages, kept up to date. */
export interface Timeline extends Live<TimelineSnapshot> {
  /** Adds the page before the oldest message, if there is one. */
  readonly loadOlder: (options?: CallOptions) => Promise<void>;
  /** Adds the page after the newest message, if there is one. */
  readonly loadNewer: (options?: CallOptions) => Promise<void>;
  /** Marks the conversation as read up to the newest message in the snapshot, if it has any. */
  readonly markRead: (options?: CallOptions) => Promise<void>;
}
