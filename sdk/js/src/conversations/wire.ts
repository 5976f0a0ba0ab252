// Translates the commands and replies of conversations, and refuses what the server would.

import { fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { invalid } from "../errors.js";
import { isInbox } from "../gate.js";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import type { Cursor, Message } from "../types.js";
import * as wire from "../wire.js";
import type {
  Conversation,
  ConversationId,
  ConversationMessage,
  ConversationSettings,
  ConversationsPage,
  ConversationsQuery,
  MembersPage,
  MessagePosition,
  MessagesPage,
  MessagesQuery,
  PageQuery,
} from "./types.js";

export type Amendment = MessageInitShape<typeof pb.AmendCommandSchema>["change"];

export function checkConversation(id: ConversationId): void {
  wire.checkText("the conversation", id);
  if (id === "system") return;
  if (!/^(user|group):/.test(id)) throw invalid('the conversation must be "system", or start with "user:" or "group:"');
  wire.checkId("the ID in the conversation", id.slice(id.indexOf(":") + 1));
}

function checkSeq(what: string, seq: bigint | undefined): void {
  if (!wire.isSeq(seq)) throw invalid(`${what} must be an unsigned 64-bit bigint`);
}

function checkPosition({ conversation, cursor }: MessagePosition): void {
  checkConversation(conversation);
  checkSeq("the seq in the message's cursor", (cursor as Cursor | undefined)?.seq);
}

function pageFields({ limit = 0, pageToken = "" }: PageQuery): { limit: number; pageToken: string } {
  wire.checkInteger("limit", limit, 0);
  wire.checkText("pageToken", pageToken);
  return { limit, pageToken };
}

export function encodeConversations(query: ConversationsQuery): Uint8Array {
  const { only = [], except = [], hidden } = query;
  // On the wire, an empty `only` would ask for a whole page.
  if (query.only?.length === 0) throw invalid("only is empty");
  for (const id of [...only, ...except]) checkConversation(id);
  return wire.encode(pb.ConversationsCommandSchema, {
    ...pageFields(query),
    only: [...only],
    except: [...except],
    hidden,
  });
}

export function encodeMessages(conversation: ConversationId, query: MessagesQuery): Uint8Array {
  const { before, after, around, limit = 0 } = query;
  checkConversation(conversation);
  wire.checkInteger("limit", limit, 0);
  if ([before, after, around].filter((given) => given !== undefined).length > 1) {
    throw invalid("give at most one of before, after and around");
  }
  if (before !== undefined) checkSeq("before", before);
  if (after !== undefined) checkSeq("after", after);
  return wire.encode(pb.MessagesCommandSchema, {
    conversation,
    limit,
    beforeSeq: before === 0n ? 1n : before, // No message is below either, but 0 would mean "from the newest".
    afterSeq: after,
    around: around && wire.encodeRef("around", around),
  });
}

export function encodeMark(position: MessagePosition): Uint8Array {
  checkPosition(position);
  const { conversation, cursor } = position;
  return wire.encode(pb.MarkCommandSchema, { conversation, readSeq: cursor.seq, at: cursor });
}

/** Encodes an amendment under a new uuid. */
export function encodeAmend(position: MessagePosition, change: Amendment): Uint8Array {
  checkPosition(position);
  const { conversation, cursor } = position;
  return wire.encode(pb.AmendCommandSchema, {
    uuid: wire.randomId(),
    conversation,
    seq: cursor.seq,
    at: cursor,
    change,
  });
}

export function encodeConfigure(conversation: ConversationId, settings: ConversationSettings): Uint8Array {
  checkConversation(conversation);
  const { muted, pinned, hidden, blocked } = settings;
  for (const [name, value] of Object.entries({ muted, pinned, hidden, blocked })) {
    if (value !== undefined && typeof value !== "boolean") throw invalid(`${name} is not a boolean`);
  }
  return wire.encode(pb.ConfigureCommandSchema, { conversation, muted, pinned, hidden, blocked });
}

export function encodeLeave(conversation: ConversationId): Uint8Array {
  checkConversation(conversation);
  return wire.encode(pb.LeaveCommandSchema, { conversation });
}

export function encodeMembers(conversation: ConversationId, query: PageQuery): Uint8Array {
  checkConversation(conversation);
  return wire.encode(pb.MembersCommandSchema, { conversation, ...pageFields(query) });
}

/** The conversation of a message that is stored in the inbox or a group. */
export function conversationOf({ from, to }: Message, { stream }: Cursor): ConversationId {
  if (!isInbox(stream)) return stream as ConversationId;
  if (from === "") return "system";
  return stream === `user:${from}` ? (to as ConversationId) : `user:${from}`;
}

/** Joins a message with where it is stored. */
export function withPosition(message: Message, { conversation, cursor }: MessagePosition): ConversationMessage {
  const { revision = 0, recalled = false, reactions = [] } = message;
  return Object.freeze({ ...message, revision, recalled, reactions, conversation, cursor });
}

/** How many bytes a message has on the wire, but for the few of its numbers and flags. */
export function encodedSize({ id, from, to, content, extra, reactions, replyTo }: ConversationMessage): number {
  return wire.encode(pb.MessageCommandSchema, {
    uuid: id,
    senderId: from,
    receiverId: to.slice(to.indexOf(":") + 1),
    content,
    extra,
    reactions: reactions.map(({ key, users }) => ({ key, userIds: [...users] })),
    replyTo: replyTo && { senderId: replyTo.from, uuid: replyTo.id },
  }).length;
}

function decodeMessage(conversation: ConversationId, frame: pb.Command): ConversationMessage | undefined {
  const message = wire.decodeMessage(frame);
  return message && withPosition(message, { conversation, cursor: wire.cursorOf(frame) });
}

function decodeConversation(row: pb.Conversation): Conversation {
  const { lastSeq, unread, readSeq, unreadAfter, peerReadSeq, muted, pinned, hidden, blocked } = row;
  const id = row.id as ConversationId;
  return Object.freeze({
    id,
    last: row.last && decodeMessage(id, row.last),
    activeAt: wire.decodeTime(row.activeAt),
    ...{ lastSeq, unread, readSeq, unreadAfter, peerReadSeq, muted, pinned, hidden, blocked },
    asOf: wire.decodeCursor(row.asOf),
    inboxAsOf: wire.decodeCursor(id.startsWith("group:") ? row.inboxAsOf : row.asOf),
  });
}

export function decodeConversations(data: Uint8Array): ConversationsPage {
  const { conversations, nextPageToken, totalUnread, inboxAsOf } = fromBinary(pb.ConversationsReplySchema, data);
  return {
    conversations: conversations.map(decodeConversation),
    nextPageToken: nextPageToken || undefined,
    totalUnread,
    inboxAsOf: wire.decodeCursor(inboxAsOf),
  };
}

export function decodeMessages(conversation: ConversationId, data: Uint8Array): MessagesPage {
  const { entries, more, moreNewer } = fromBinary(pb.HistoryReplySchema, data);
  return { messages: entries.flatMap((entry) => decodeMessage(conversation, entry) ?? []), more, moreNewer };
}

export function decodeMembers(data: Uint8Array): MembersPage {
  const { members, nextPageToken, total } = fromBinary(pb.MembersReplySchema, data);
  return {
    members: members.map(({ userId, readSeq }) => ({ userId, readSeq })),
    nextPageToken: nextPageToken || undefined,
    total,
  };
}
