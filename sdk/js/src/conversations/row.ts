// The rules for one row of the conversation list, as sdk/conformance/conversations.md gives them.

import type { Cursor } from "../types.js";
import { isAfter, revisionOf } from "./machine.js";
import type {
  AmendmentEvent,
  Conversation,
  ConversationMessage,
  MarkEvent,
  ReceiptEvent,
  SettingsEvent,
} from "./types.js";
import { withPosition } from "./wire.js";

/** What decides a row's place in the list. */
export type SortKey = Pick<Conversation, "pinned" | "activeAt" | "lastSeq" | "id">;

/** The list's order: pinned first; then by time and seq, highest first; then by ID. */
export function compareRows(a: SortKey, b: SortKey): number {
  return (
    Number(b.pinned) - Number(a.pinned) ||
    (b.activeAt?.getTime() ?? 0) - (a.activeAt?.getTime() ?? 0) ||
    Number(b.lastSeq - a.lastSeq) ||
    compareIds(a.id, b.id)
  );
}

/** Compares as the server does, by UTF-8 bytes. That is by code point, while `<` would put an emoji before U+FFFD. */
export function compareIds(a: string, b: string): number {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}

const max = (a: bigint, b: bigint) => (a > b ? a : b);

/** A known conversation. Those of its methods that return a boolean return false if the row must be read again. */
export class Row {
  /** It is replaced and never changed, so that snapshots can share it. */
  value: Conversation;
  /** The row is hidden while it has no message above this seq. */
  #hiddenAt: bigint | undefined;

  constructor(value: Conversation) {
    this.value = value;
    this.#hiddenAt = value.hidden ? value.asOf.seq : undefined;
  }

  /** What the row adds to the badge. */
  get badge(): number {
    return this.value.muted ? 0 : this.value.unread;
  }

  /** Whether a page of the list would have the row. */
  get listed(): boolean {
    const { hidden, lastSeq, pinned, id } = this.value;
    return !hidden && (lastSeq > 0n || pinned || id.startsWith("group:"));
  }

  addMessage(message: ConversationMessage, userId: string): void {
    const { last, lastSeq, asOf } = this.value;
    const { cursor } = message;
    if (isAfter(cursor, asOf)) this.#count(message, userId);
    if (cursor.seq > lastSeq || (cursor.seq === lastSeq && message.revision > (last?.revision ?? -1))) {
      this.#set({ last: message, lastSeq: cursor.seq, activeAt: message.sentAt });
    }
  }

  amend(amendment: AmendmentEvent, cursor: Cursor): boolean {
    const { seq, recall, message } = amendment;
    const { last, asOf, unread, unreadAfter } = this.value;
    if (recall && isAfter(cursor, asOf)) {
      this.#set({ asOf: cursor, unread: seq > unreadAfter ? Math.max(unread - 1, 0) : unread });
    }
    if (last?.cursor.seq !== seq || revisionOf(amendment) <= last.revision) return true;
    if (message) this.#set({ last: withPosition(message, last) });
    return message !== undefined;
  }

  mark({ readSeq, unread, asOf }: MarkEvent): boolean {
    const row = this.value;
    if (readSeq <= row.readSeq) return true;
    if (asOf.epoch !== row.asOf.epoch) return false;
    this.#set({ readSeq, unreadAfter: max(row.unreadAfter, readSeq) });
    // The mark's count lacks whatever the row has counted since.
    if (isAfter(row.asOf, asOf)) return false;
    this.#set({ unread, asOf });
    return true;
  }

  receipt({ peerReadSeq }: ReceiptEvent): void {
    if (peerReadSeq > this.value.peerReadSeq) this.#set({ peerReadSeq });
  }

  configure({ muted, pinned, blocked, hiddenAt }: SettingsEvent, cursor: Cursor): boolean {
    const comparable = !hiddenAt || hiddenAt.epoch === this.value.asOf.epoch;
    if (comparable) this.#hiddenAt = hiddenAt?.seq;
    this.#set({ muted, pinned, blocked, inboxAsOf: cursor });
    return comparable;
  }

  /** Counts a message that the row does not yet reach. Even a recalled one counts, as its recall will follow. */
  #count({ cursor, from }: ConversationMessage, userId: string): void {
    const { id, last, lastSeq, unread, readSeq, unreadAfter, peerReadSeq } = this.value;
    const { seq } = cursor;
    if (from === userId) {
      this.#set({ asOf: cursor, unread: 0, readSeq: max(readSeq, seq), unreadAfter: max(unreadAfter, seq) });
      return;
    }
    // A peer who writes has read the user's message before theirs.
    const answers = id.startsWith("user:") && last?.from === userId;
    this.#set({
      asOf: cursor,
      unread: seq > unreadAfter ? unread + 1 : unread,
      peerReadSeq: answers ? max(peerReadSeq, lastSeq) : peerReadSeq,
    });
  }

  #set(fields: Partial<Conversation>): void {
    const lastSeq = fields.lastSeq ?? this.value.lastSeq;
    const hidden = this.#hiddenAt !== undefined && lastSeq <= this.#hiddenAt;
    this.value = Object.freeze({ ...this.value, ...fields, hidden });
  }
}
