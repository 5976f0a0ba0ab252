import type { Connection } from "../connection.js";
import { Code, hasCode, invalid, lacksConversations, OutcomeUnknownError } from "../errors.js";
import { CommandType } from "../gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "../manager.js";
import { Turns } from "../turns.js";
import { checkBytes, checkId, checkText } from "../wire.js";
import type {
  ConversationId,
  ConversationSettings,
  ConversationsPage,
  ConversationsQuery,
  Edit,
  MembersPage,
  MessagePosition,
  MessagesPage,
  MessagesQuery,
  PageQuery,
} from "./types.js";
import * as wire from "./wire.js";

const MAX_CHANGES = 10_000;
const MAX_KEY_BYTES = 64;
/** How often a command is sent again after code 12, if the login offered the feature. */
const UNIMPLEMENTED_RETRIES = 8;

/** The commands of the feature "conversations". Each is safe to repeat, and is repeated until it has a final answer. */
export class Commands {
  readonly #manager: Manager;
  /** Amendments and settings take turns, since a retry that came late would undo the next change. */
  readonly #turns = new Turns(MAX_CHANGES, "amendments and settings");

  constructor(manager: Manager) {
    this.#manager = manager;
  }

  async conversations(query: ConversationsQuery): Promise<ConversationsPage> {
    const data = wire.encodeConversations(query);
    return wire.decodeConversations(await this.#call(CommandType.CONVERSATIONS, data, query.signal));
  }

  async messages(conversation: ConversationId, query: MessagesQuery): Promise<MessagesPage> {
    const data = wire.encodeMessages(conversation, query);
    return wire.decodeMessages(conversation, await this.#call(CommandType.MESSAGES, data, query.signal));
  }

  async members(group: ConversationId, query: PageQuery): Promise<MembersPage> {
    return wire.decodeMembers(await this.#call(CommandType.MEMBERS, wire.encodeMembers(group, query), query.signal));
  }

  async mark(message: MessagePosition, signal?: AbortSignal): Promise<void> {
    await this.#write(CommandType.MARK, wire.encodeMark(message), signal);
  }

  async edit(message: MessagePosition, edit: Edit, signal?: AbortSignal): Promise<void> {
    // A plain string has neither field, so it would empty the message.
    if (typeof edit !== "object") throw invalid("the edit must be an object, with content or extra");
    const { content = "", extra = new Uint8Array() } = edit;
    checkText("the edit's content", content);
    checkBytes("the edit's extra", extra);
    await this.#amend(message, { case: "edit", value: { content, extra } }, signal);
  }

  async recall(message: MessagePosition, signal?: AbortSignal): Promise<void> {
    await this.#amend(message, { case: "recall", value: true }, signal);
  }

  async react(message: MessagePosition, value: { key: string; remove: boolean }, signal?: AbortSignal): Promise<void> {
    checkId("the reaction's key", value.key, MAX_KEY_BYTES);
    await this.#amend(message, { case: "react", value }, signal);
  }

  async configure(conversation: ConversationId, settings: ConversationSettings, signal?: AbortSignal): Promise<void> {
    const data = wire.encodeConfigure(conversation, settings);
    await this.#turns.run(conversation, () => this.#write(CommandType.CONFIGURE, data, signal), signal);
  }

  async leave(group: ConversationId, signal?: AbortSignal): Promise<void> {
    const data = wire.encodeLeave(group);
    await this.#turns.run(group, () => this.#write(CommandType.LEAVE, data, signal), signal);
  }

  /**
   * Repeats an attempt until it has a final answer. It is made even if the login did not offer the feature, since
   * servers are upgraded under live connections. If the login did offer it, code 12 means that old and new servers run
   * side by side, and another try may reach a new one.
   */
  async retry<T>(attempt: (connection: Connection) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const manager = this.#manager;
    for (let retries = 0; ; retries++) {
      let connection: Connection | undefined;
      try {
        return await manager.retry(async () => attempt((connection = await manager.online(signal))), signal);
      } catch (error) {
        if (!hasCode(error, Code.Unimplemented)) throw error;
        if (!connection?.offersConversations || retries >= UNIMPLEMENTED_RETRIES) throw lacksConversations();
      }
      await manager.backOff(retries, signal);
    }
  }

  async #amend(message: MessagePosition, change: wire.Amendment, signal?: AbortSignal): Promise<void> {
    const data = wire.encodeAmend(message, change);
    await this.#turns.run(message.conversation, () => this.#write(CommandType.AMEND, data, signal), signal);
  }

  /** Runs a command that changes something. It fails with an unknown outcome if any attempt may have taken effect. */
  async #write(type: CommandType, data: Uint8Array, signal?: AbortSignal): Promise<void> {
    const failures: { inDoubt: boolean } = { inDoubt: false };
    const attempt = (connection: Connection) =>
      connection.call(type, data, signal).catch((error: unknown) => {
        failures.inDoubt ||= hasCode(error, Code.Internal) || error instanceof OutcomeUnknownError;
        throw error;
      });
    try {
      await this.retry(attempt, signal);
    } catch (error) {
      throw failures.inDoubt && !(error instanceof OutcomeUnknownError) ? new OutcomeUnknownError(error) : error;
    }
  }

  async #call(type: CommandType, data: Uint8Array, signal?: AbortSignal): Promise<Uint8Array> {
    return (await this.retry((connection) => connection.call(type, data, signal), signal)).data;
  }
}
