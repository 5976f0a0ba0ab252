import { isInbox, isTopic } from "../gate.js";
import type { Begin, Cursor, Entry, Stream } from "../types.js";
import { type Input, isAfter, isReused, isUntyped, isWithin, LIMITS, Machine } from "./machine.js";
import { compareIds, compareRows, Row, type SortKey } from "./row.js";
import type { ConversationEvent, ConversationId, ConversationsPage, ListSnapshot } from "./types.js";
import { conversationOf, withPosition } from "./wire.js";

export type ListRequest =
  | { readonly purpose: "reload"; readonly limit: number }
  | { readonly purpose: "stale"; readonly only: ConversationId[]; readonly except: ConversationId[] }
  | { readonly purpose: "more"; readonly limit: number; readonly except: ConversationId[] };

/** The state machine of the conversation list. */
export class ListMachine extends Machine<ListRequest, ConversationsPage> {
  readonly #pageSize: number;
  readonly #rows = new Map<ConversationId, Row>();
  /** The unread of the conversations that are not known, without the muted. */
  #others = 0;
  /** The last row that came in a page. The rows after it are not shown, as unknown ones may lie between. */
  #boundary: SortKey | undefined;
  /** How far into the inbox the latest reload reached. */
  #loadedAt: Cursor | undefined;
  /** How far the replies reached: into the inbox, and into each known group's stream. */
  readonly #ahead = new Map<Stream, Cursor>();
  readonly #stale = new Set<ConversationId>();
  #reload = true;
  #more = false;

  constructor(pageSize: number, limits = LIMITS) {
    super(limits);
    this.#pageSize = pageSize;
  }

  /** What the application sees. */
  view(): Omit<ListSnapshot, "error"> {
    const rows = [...this.#rows.values()];
    const seen = rows.filter((row) => this.#isSeen(row)).map((row) => row.value);
    return {
      conversations: seen.sort(compareRows),
      totalUnread: rows.reduce((sum, row) => sum + row.badge, this.#others),
      hasMore: this.#canLoadMore(),
    };
  }

  wantMore(): void {
    this.#more = true;
  }

  /** Whether another page is wanted or on its way. */
  get loadingMore(): boolean {
    return (this.#more && this.#canLoadMore()) || this.inFlight?.purpose === "more";
  }

  protected take(): ListRequest | undefined {
    if (this.#reload) {
      this.#reload = false;
      this.#stale.clear();
      const limit = Math.min(Math.max(this.#pageSize, this.view().conversations.length), this.limits.batch);
      return { purpose: "reload", limit };
    }
    if (this.#stale.size > 0) {
      const only = [...this.#stale].sort(compareIds).slice(0, this.limits.batch);
      for (const id of only) this.#stale.delete(id);
      return { purpose: "stale", only, except: this.#known().filter((id) => !only.includes(id)) };
    }
    const more = this.#more && this.#canLoadMore();
    this.#more = false;
    if (!more) return undefined;
    return {
      purpose: "more",
      limit: Math.min(this.#pageSize, this.limits.rows - this.#rows.size),
      except: this.#known(),
    };
  }

  protected wantAgain(request: ListRequest): void {
    if (request.purpose === "reload") this.#reload = true;
    else if (request.purpose === "more") this.#more = true;
    else for (const id of request.only) this.#markStale(id);
  }

  protected apply(request: ListRequest, page: ConversationsPage): void {
    const { conversations, nextPageToken, inboxAsOf } = page;
    const end = nextPageToken ? conversations.at(-1) : undefined;
    /** The rows that the reply's total includes, and that are counted here as rows. */
    const counted: Row[] = [];
    if (request.purpose === "reload") {
      this.#rows.clear();
      this.#ahead.clear();
      this.#loadedAt = inboxAsOf;
      this.#boundary = end;
    } else if (request.purpose === "more") {
      if (!end || !this.#boundary || compareRows(end, this.#boundary) > 0) this.#boundary = end;
    } else {
      for (const id of request.only.filter((id) => !conversations.some((row) => row.id === id))) {
        if (nextPageToken) this.#markStale(id);
        else this.#forget(id);
        const row = this.#rows.get(id);
        if (row) counted.push(row);
      }
    }
    for (const value of conversations) {
      const row = new Row(value);
      counted.push(row);
      this.#rows.set(value.id, row);
      this.#stale.delete(value.id);
      if (!isInbox(value.asOf.stream)) this.#ahead.set(value.asOf.stream, value.asOf);
    }
    this.#others = Math.max(page.totalUnread - counted.reduce((sum, row) => sum + row.badge, 0), 0);
    // A reply that reaches less far than the one before shows that the store has gone back in time.
    const ahead = this.#ahead.get(inboxAsOf.stream);
    if (ahead && isAfter(ahead, inboxAsOf)) this.#reload = true;
    this.#ahead.set(inboxAsOf.stream, inboxAsOf);
    this.#evict();
  }

  protected fold(input: Input): void {
    const { stream } = input.kind === "end" ? input : input.cursor;
    if (isTopic(stream)) return;
    if (input.kind === "begin") this.#begin(input);
    else if (input.kind !== "end") this.#deliver(input);
    else if (!isInbox(stream)) this.#markStale(stream as ConversationId);
  }

  #begin({ cursor, reason }: Begin): void {
    const fresh = reason === "fresh";
    if (isInbox(cursor.stream)) {
      if (!fresh || !this.#wasLoaded(cursor)) this.#reload = true;
      return;
    }
    const id = cursor.stream as ConversationId;
    const row = this.#rows.get(id);
    if (!fresh || (row && !isWithin(cursor, row.value.asOf))) this.#markStale(id);
  }

  #deliver(entry: Entry<true>): void {
    const { cursor } = entry;
    const ahead = this.#ahead.get(cursor.stream);
    if (ahead && isReused(cursor, ahead)) {
      this.#reload = true;
    } else if (isInbox(cursor.stream) && this.#wasLoaded(cursor)) {
      return;
    } else if (isUntyped(entry)) {
      this.#reload = true;
    } else if (entry.kind === "membership") {
      if (isInbox(cursor.stream)) this.#markStale(`group:${entry.group}`);
    } else if (entry.kind === "message") {
      const conversation = conversationOf(entry.message, cursor);
      const row = this.#rowAt(conversation, cursor);
      if (row) row.addMessage(withPosition(entry.message, { conversation, cursor }), this.#userId());
      else this.#markStale(conversation);
    } else if (entry.kind === "event") {
      if (!this.#foldEvent(entry.event, cursor)) this.#markStale(entry.event.conversation);
    }
  }

  /** Returns false if the conversation must be read again. */
  #foldEvent(event: ConversationEvent, cursor: Cursor): boolean {
    if (event.kind === "history-shown") return false;
    if (!this.#rows.has(event.conversation)) {
      // These two change neither the order nor the badge.
      return event.kind === "receipt" || (event.kind === "amendment" && !event.recall);
    }
    const row = this.#rowAt(event.conversation, cursor);
    if (!row) return false;
    if (event.kind === "amendment") return row.amend(event, cursor);
    if (isWithin(cursor, row.value.inboxAsOf)) return true;
    switch (event.kind) {
      case "mark":
        return row.mark(event);
      case "settings":
        return row.configure(event, cursor);
      case "receipt":
        row.receipt(event);
        return true;
    }
  }

  /** The row to fold an entry into. There is none if the row's seqs are of another epoch of the entry's stream. */
  #rowAt(id: ConversationId, { stream, epoch }: Cursor): Row | undefined {
    const row = this.#rows.get(id);
    const isOwnStream = isInbox(stream) !== id.startsWith("group:");
    return isOwnStream && row?.value.asOf.epoch !== epoch ? undefined : row;
  }

  /** Notes that a conversation must be read again. With more of them than there can be rows, the whole list is. */
  #markStale(id: ConversationId): void {
    if (this.#stale.add(id).size <= this.limits.rows) return;
    this.#stale.clear();
    this.#reload = true;
  }

  /** Forgets the rows above the bound: first those that are not seen, then the last in order. */
  #evict(): void {
    if (this.#rows.size <= this.limits.rows) return;
    const rows = [...this.#rows.values()].sort(
      (a, b) => Number(this.#isSeen(b)) - Number(this.#isSeen(a)) || compareRows(a.value, b.value),
    );
    const evicted = rows.splice(this.limits.rows);
    if (evicted.some((row) => this.#isSeen(row))) this.#boundary = rows.at(-1)?.value;
    for (const row of evicted) {
      this.#others += row.badge;
      this.#forget(row.value.id);
    }
  }

  #forget(id: ConversationId): void {
    this.#rows.delete(id);
    if (id.startsWith("group:")) this.#ahead.delete(id as Stream);
  }

  #isSeen(row: Row): boolean {
    return row.listed && (!this.#boundary || compareRows(row.value, this.#boundary) <= 0);
  }

  #canLoadMore(): boolean {
    return this.#boundary !== undefined && this.#rows.size < this.limits.rows;
  }

  /** Whether the latest reload reached this far into the inbox. */
  #wasLoaded(cursor: Cursor): boolean {
    return this.#loadedAt !== undefined && isWithin(cursor, this.#loadedAt);
  }

  #known(): ConversationId[] {
    return [...this.#rows.keys()].sort(compareIds);
  }

  #userId(): string {
    return this.#loadedAt?.stream.slice("user:".length) ?? "";
  }
}
