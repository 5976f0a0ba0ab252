import { fromBinary } from "@bufbuild/protobuf";
import { Commands } from "./conversations/commands.js";
import { openList, openTimeline } from "./conversations/open.js";
import type {
  ConversationId,
  ConversationList,
  ConversationsPage,
  ConversationsQuery,
  ConversationSettings,
  Edit,
  ListOptions,
  MembersPage,
  MessagePosition,
  MessagesPage,
  MessagesQuery,
  PageQuery,
  Presence,
  Timeline,
  TimelineOptions,
} from "./conversations/types.js";
import { Watches } from "./conversations/watches.js";
import { ConnectionError, invalid, unsubscribed } from "./errors.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import { Manager } from "./manager.js";
import { type ClientOptions, resolveOptions } from "./options.js";
import { memoryOutboxStore, StoredOutbox } from "./outbox/outbox.js";
import type { Outbox, OutboxStore } from "./outbox/types.js";
import { Sender } from "./sender.js";
import type { CallOptions, ClientEvents, Cursor, Draft, Entry, HistoryPage, Recovery, State, Stream } from "./types.js";
import * as wire from "./wire.js";

const FIRST_APPLICATION_TYPE = 1000;

/**
 * One user's connection to Holdfast, kept up until `close`. It connects with the first call that needs the server.
 * Any method may be awaited inside `onUpdate` or a store's `commit`. `WithEvents` follows from the option `events`.
 */
export class Client<WithEvents extends boolean = boolean> {
  readonly #manager: Manager;
  readonly #sender: Sender;
  readonly #commands: Commands;
  readonly #watches: Watches;
  /** The calls of `subscribe` that are under way. `unsubscribe` removes them, which stops their retries. */
  readonly #subscribing = new Set<{ stream: Stream }>();

  constructor(options: ClientOptions<WithEvents>) {
    // Inside, updates have the wider type. The receiver makes no event unless the option is set.
    this.#manager = new Manager(resolveOptions(options as unknown as ClientOptions<true>));
    this.#sender = new Sender(this.#manager);
    this.#commands = new Commands(this.#manager);
    this.#watches = new Watches(this.#manager, this.#commands);
  }

  /** The latest `state` event. */
  get state(): State {
    return this.#manager.state;
  }

  /** Who the server says the user is. Undefined before the first login. */
  get userId(): string | undefined {
    return this.#manager.userId;
  }

  /** Adds a listener, and returns the function that removes it. */
  on<K extends keyof ClientEvents>(name: K, listener: (event: ClientEvents<WithEvents>[K]) => void): () => void {
    return this.#manager.events.on(name, listener);
  }

  /** Waits until the client is logged in. If the signal aborts first, the client still keeps trying. */
  async connect({ signal }: CallOptions = {}): Promise<void> {
    await this.#manager.online(signal);
  }

  /** Closes the connection and opens no other until `resume`. Topics stay followed, and calls wait. */
  suspend(): void {
    this.#manager.suspend();
  }

  /** Ends a suspension, or cuts short the wait for the next attempt to connect. */
  resume(): void {
    this.#manager.resume();
  }

  /** Stops for good, and fails the calls that wait. Takes up to 3 s, for the close handshake and a running commit. */
  close(): Promise<void> {
    return this.#manager.stop();
  }

  /**
   * Stores a message and returns where: for a direct message, in the sender's own inbox. The sender receives it too.
   *
   * It is sent again under the same ID until the server acknowledges or refuses it, but not once the server may have
   * forgotten that ID. Sends to one conversation are stored in the order of the calls, awaited or not.
   */
  send(draft: Draft, { signal }: CallOptions = {}): Promise<Cursor> {
    return this.#sender.send(draft, signal);
  }

  /**
   * Opens an outbox on a store, by default one in memory, and sends the messages that it has. It needs no connection.
   * Its messages are in no order with those of `send`.
   */
  openOutbox(store: OutboxStore = memoryOutboxStore(), { signal }: CallOptions = {}): Promise<Outbox> {
    return new StoredOutbox(this.#manager, this.#commands, store).open(signal);
  }

  /** Sends a message that is not stored, to those who are connected and keeping up. It never waits or tries again. */
  async sendEphemeral(draft: Draft, { signal }: CallOptions = {}): Promise<void> {
    const data = wire.encodeDraft(draft, true);
    this.#manager.throwIfClosed();
    const connection = this.#manager.current;
    if (!connection) throw new ConnectionError("not connected");
    if (draft.replyTo) await this.#manager.requireConversations(connection, signal);
    await connection.call(pb.CommandType.MESSAGE, data, signal);
  }

  /**
   * Follows a topic, on this connection and every later one, and waits until it has begun. After an error it is not
   * followed. The user's inbox and groups need no subscription.
   */
  async subscribe(
    topic: string,
    { recovery = "replay", signal }: CallOptions & { recovery?: Recovery | undefined } = {},
  ): Promise<void> {
    const manager = this.#manager;
    const stream = wire.topicStream(topic);
    if (!["replay", "snapshot", "latest"].includes(recovery)) {
      throw invalid('recovery must be "replay", "snapshot" or "latest"');
    }
    signal?.throwIfAborted();
    void manager.start();
    const call = { stream };
    this.#subscribing.add(call);
    try {
      await manager.retry(() => {
        if (!this.#subscribing.has(call)) throw unsubscribed();
        return manager.receiver.follow(stream, recovery, () => manager.throwIfClosed(), signal);
      }, signal);
    } finally {
      this.#subscribing.delete(call);
    }
  }

  /** Stops following a topic, at once. Its cursor stays, so a later `subscribe` continues from it. */
  unsubscribe(topic: string): void {
    const stream = wire.topicStream(topic);
    for (const call of this.#subscribing) if (call.stream === stream) this.#subscribing.delete(call);
    this.#manager.receiver.unfollow(stream);
  }

  /** Reads past entries with a seq below `before`, or from the newest. Direct messages are in the user's own inbox. */
  async history(
    stream: Stream,
    { before, limit = 0, signal }: CallOptions & { before?: bigint | undefined; limit?: number | undefined } = {},
  ): Promise<HistoryPage<WithEvents>> {
    wire.parseStream("the stream", stream);
    wire.checkInteger("limit", limit, 0);
    if (before !== undefined && !wire.isSeq(before)) throw invalid("before must be an unsigned 64-bit bigint");
    if (before === 0n) return { entries: [], more: false }; // On the wire, 0 would mean "from the newest".
    const data = wire.encode(pb.HistoryCommandSchema, { stream, beforeSeq: before, limit });
    const reply = await this.#manager.retry(() => this.#call(pb.CommandType.HISTORY, data, signal), signal);
    const { entries, more } = fromBinary(pb.HistoryReplySchema, reply.data);
    const { events } = this.#manager.settings;
    return { entries: entries.map((entry) => wire.decodeEntry(entry, events) as Entry<WithEvents>), more };
  }

  /** Reads the first page of the user's conversations, and keeps the list up to date until it is closed. */
  openConversationList(options: ListOptions = {}): Promise<ConversationList> {
    return openList(this.#manager, this.#commands, options);
  }

  /** Reads a page of a conversation's messages, by default the newest, and keeps them up to date until it is closed. */
  openTimeline(conversation: ConversationId, options: TimelineOptions = {}): Promise<Timeline> {
    return openTimeline(this.#manager, this.#commands, conversation, options);
  }

  /** Reads a page of the user's conversations once. */
  conversations(query: ConversationsQuery = {}): Promise<ConversationsPage> {
    return this.#commands.conversations(query);
  }

  /** Reads a page of a conversation's messages once, as they stand now. */
  messages(conversation: ConversationId, query: MessagesQuery = {}): Promise<MessagesPage> {
    return this.#commands.messages(conversation, query);
  }

  /** Says that the user has read up to and including this message. A mark never moves back. */
  markRead(message: MessagePosition, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.mark(message, signal);
  }

  /**
   * Replaces both the content and the extra of one of the user's messages. Edits, recalls, reactions and settings of
   * one conversation take effect in the order of the calls, awaited or not.
   */
  edit(message: MessagePosition, edit: Edit, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.edit(message, edit, signal);
  }

  /** Takes one of the user's messages back. It keeps its place, without its content. */
  recall(message: MessagePosition, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.recall(message, signal);
  }

  /** Adds the user's reaction to a message. The key, such as an emoji, has up to 64 bytes. */
  react(message: MessagePosition, key: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.react(message, { key, remove: false }, signal);
  }

  /** Takes the user's reaction away. */
  unreact(message: MessagePosition, key: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.react(message, { key, remove: true }, signal);
  }

  /** Mutes, pins, hides or blocks, or undoes that. A setting that is left out stays as it is. */
  configure(conversation: ConversationId, settings: ConversationSettings, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.configure(conversation, settings, signal);
  }

  /** Removes the user from a group. */
  leave(group: ConversationId, { signal }: CallOptions = {}): Promise<void> {
    return this.#commands.leave(group, signal);
  }

  /** Reads a page of a group's members, with how far each has read. */
  members(group: ConversationId, query: PageQuery = {}): Promise<MembersPage> {
    return this.#commands.members(group, query);
  }

  /**
   * Asks for `presence` events about these users, on this connection and every later one. After an error, the call has
   * added none of them.
   */
  watch(userIds: readonly string[], { signal }: CallOptions = {}): Promise<void> {
    return this.#watches.add(userIds, signal);
  }

  /** Stops the `presence` events about these users, at once. */
  unwatch(userIds: readonly string[]): void {
    this.#watches.remove(userIds);
  }

  /** The latest `presence` event about a watched user. Undefined before the first, and once the watch is over. */
  presence(userId: string): Presence | undefined {
    return this.#watches.latest(userId);
  }

  /**
   * Runs one of the application's own commands, whose types start at 1000, and returns the data of its reply. It is
   * never sent twice: after an OutcomeUnknownError, only the caller knows whether that is safe.
   */
  async call(type: number, data: Uint8Array = new Uint8Array(), { signal }: CallOptions = {}): Promise<Uint8Array> {
    wire.checkInteger("an application's command type", type, FIRST_APPLICATION_TYPE);
    wire.checkBytes("the command's data", data);
    // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- The protocol's enum is open.
    return (await this.#call(type, data, signal)).data.slice();
  }

  /** Presents a new token now, as when the user's rights have changed. Before expiry the client does so by itself. */
  async refresh({ signal }: CallOptions = {}): Promise<void> {
    const manager = this.#manager;
    await manager.retry(async () => manager.refresh(await manager.online(signal), signal), signal);
  }

  async #call(type: pb.CommandType, data: Uint8Array, signal?: AbortSignal): Promise<pb.Command> {
    return (await this.#manager.online(signal)).call(type, data, signal);
  }
}
