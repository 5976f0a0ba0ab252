// Translates between the protocol's messages and the application's, and refuses what the server would.

import { create, type DescMessage, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import type { ConversationEvent, ConversationId } from "./conversations/types.js";
import { FatalError, invalid, RefusedError, toError } from "./errors.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Begin, Cursor, Draft, Entry, Message, MessageRef, Stream } from "./types.js";

/** The name of the feature, in a login and its reply. */
export const CONVERSATIONS = "conversations";

const MAX_ID_BYTES = 128;
const MAX_MESSAGE_BYTES = 64 << 10;

/** The kinds of stream, by conversation type. */
const KINDS = [undefined, "user", "group", "topic"] as const;

const REASONS: Partial<Record<pb.BeginReason, Begin["reason"]>> = {
  [pb.BeginReason.FRESH]: "fresh",
  [pb.BeginReason.TRIMMED]: "trimmed",
  [pb.BeginReason.NEW_EPOCH]: "new-epoch",
  [pb.BeginReason.DIVERGED]: "diverged",
  [pb.BeginReason.REJOINED]: "rejoined",
};

export function encode<D extends DescMessage>(schema: D, fields: MessageInitShape<D>): Uint8Array<ArrayBuffer> {
  return toBinary(schema, create(schema, fields));
}

/** Refuses half of a surrogate pair, which encoding would silently turn into U+FFFD. */
export function checkText(what: string, text: string): void {
  if (typeof text !== "string") throw invalid(`${what} is not a string`);
  if (/\p{Surrogate}/u.test(text)) throw invalid(`${what} contains half of a surrogate pair`);
}

export function checkId(what: string, id: string, limit = MAX_ID_BYTES): void {
  checkText(what, id);
  const bytes = new TextEncoder().encode(id).length;
  if (bytes === 0) throw invalid(`${what} is empty`);
  if (bytes > limit) throw invalid(`${what} has ${bytes} bytes; the limit is ${limit}`);
  if (/\p{Control}/u.test(id)) throw invalid(`${what} contains a control character`);
}

export function checkInteger(what: string, value: number, min: number): void {
  if (!Number.isInteger(value) || value < min || value >= 2 ** 31) {
    throw invalid(`${what} must be an integer from ${min} to ${2 ** 31 - 1}`);
  }
}

export function isSeq(seq: unknown): boolean {
  return typeof seq === "bigint" && seq === BigInt.asUintN(64, seq);
}

export function parseStream(what: string, stream: Stream): { conversationType: number; receiverId: string } {
  checkText(what, stream);
  const conversationType = KINDS.findIndex((kind) => kind && stream.startsWith(`${kind}:`));
  if (conversationType < 0) throw invalid(`${what} must start with "user:", "group:" or "topic:"`);
  const receiverId = stream.slice(stream.indexOf(":") + 1);
  checkId(`the ID in ${what}`, receiverId);
  return { conversationType, receiverId };
}

export function topicStream(id: string): Stream {
  checkId("the topic ID", id);
  return `topic:${id}`;
}

export function encodeDraft(draft: Draft, ephemeral: boolean): Uint8Array {
  const { id = randomId(), content = "", type = 0, extra = new Uint8Array() } = draft;
  checkId("the message's id", id);
  checkText("the message's content", content);
  checkInteger("the message's type", type, -(2 ** 31));
  checkBytes("the message's extra", extra);
  const address = parseStream("the message's to", draft.to);
  const replyTo = draft.replyTo && encodeRef("the message's replyTo", draft.replyTo);
  const data = encode(pb.MessageCommandSchema, { ...address, uuid: id, content, type, extra, ephemeral, replyTo });
  if (data.length > MAX_MESSAGE_BYTES) {
    throw invalid(`the message has ${data.length} bytes; the limit is ${MAX_MESSAGE_BYTES}`);
  }
  return data;
}

export function encodeRef(what: string, { from, id }: MessageRef): { senderId: string; uuid: string } {
  if (from !== "") checkId(`the sender in ${what}`, from);
  checkId(`the ID in ${what}`, id);
  return { senderId: from, uuid: id };
}

export function checkBytes(what: string, bytes: Uint8Array): void {
  // Unlike instanceof, this holds for an array from another frame or a test runner's sandbox.
  if (Object.prototype.toString.call(bytes) !== "[object Uint8Array]") throw invalid(`${what} is not a Uint8Array`);
}

/** Returns 128 random bits. `crypto.randomUUID` is not used, as pages that are served without TLS lack it. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function refusal(frame: pb.Command): RefusedError {
  return new RefusedError(frame.code, frame.msg);
}

/** Whether a frame with a cursor, that is no reply, is an entry of its stream. */
export function isDelivery({ type }: pb.Command): boolean {
  return type !== pb.CommandType.BEGIN && type !== pb.CommandType.LIVE && type !== pb.CommandType.END;
}

export function cursorOf(frame: pb.Command): Cursor {
  return decodeCursor(frame.cursor);
}

export function decodeCursor(cursor = create(pb.CursorSchema)): Cursor {
  return Object.freeze({ stream: cursor.stream as Stream, epoch: cursor.epoch, seq: cursor.seq, tag: cursor.tag });
}

/** Decodes a BEGIN of any reason but RESUMED, which the application never sees. */
export function decodeBegin(cursor: Cursor, begin: pb.Begin): Begin {
  const { reason, snapshot } = begin;
  // An older server does not set the field, but a start after seq 0 without a snapshot means the same.
  const truncated = begin.truncated || (cursor.seq > 0n && snapshot === undefined);
  return { kind: "begin", cursor, reason: REASONS[reason] ?? "unknown", snapshot, truncated };
}

/** Decodes a delivery. Without `events`, an EVENT is an unknown entry. */
export function decodeEntry(frame: pb.Command, events: boolean): Entry<true> {
  const cursor = cursorOf(frame);
  const message = decodeMessage(frame);
  if (message) return { kind: "message", cursor, message };
  const change = frame.type === pb.CommandType.MEMBERSHIP && tryDecode(pb.MembershipSchema, frame.data);
  if (change)
    return { kind: "membership", cursor, group: change.groupId, added: change.added, removed: change.removed };
  const event = events && frame.type === pb.CommandType.EVENT && decodeEvent(frame.data);
  if (event) return { kind: "event", cursor, event };
  return { kind: "unknown", cursor, type: frame.type, data: frame.data };
}

export function decodeMessage(frame: pb.Command): Message | undefined {
  const message = frame.type === pb.CommandType.MESSAGE && tryDecode(pb.MessageCommandSchema, frame.data);
  return message ? toMessage(message) : undefined;
}

export function toMessage(message: pb.MessageCommand): Message {
  const { revision, recalled, editedAt, reactions, replyTo } = message;
  return {
    id: message.uuid,
    from: message.senderId,
    to: `${KINDS[message.conversationType] ?? "user"}:${message.receiverId}`,
    content: message.content,
    // Copy the bytes: IndexedDB and postMessage would clone the whole frame behind a view of it.
    extra: message.extra.slice(),
    type: message.type,
    sentAt: new Date(Number(message.sentAt)),
    // Empty fields are left out, so a program that stores or compares whole messages finds a plain one unchanged.
    ...(revision > 0 && { revision }),
    ...(recalled && { recalled }),
    ...(editedAt !== 0n && { editedAt: decodeTime(editedAt) }),
    ...(reactions.length > 0 && {
      reactions: reactions.map(({ key, count, userIds }) => ({ key, count, users: userIds })),
    }),
    ...(replyTo && { replyTo: { from: replyTo.senderId, id: replyTo.uuid } }),
  };
}

/** Decodes a time in Unix ms, of which 0 means none. */
export function decodeTime(ms: bigint): Date | undefined {
  return ms === 0n ? undefined : new Date(Number(ms));
}

/** Returns undefined for an event that this version cannot read. */
function decodeEvent(data: Uint8Array): ConversationEvent | undefined {
  const event = tryDecode(pb.EventSchema, data);
  if (!event) return undefined;
  const conversation = event.conversation as ConversationId;
  const { change } = event;
  switch (change.case) {
    case "mark": {
      const { readSeq, unread, asOf } = change.value;
      return { kind: "mark", conversation, readSeq, unread, asOf: decodeCursor(asOf) };
    }
    case "receipt":
      return { kind: "receipt", conversation, peerReadSeq: change.value.peerReadSeq };
    case "amendment": {
      const { seq, revision, recall, message } = change.value;
      return { kind: "amendment", conversation, seq, revision, recall, message: message && toMessage(message) };
    }
    case "settings": {
      const { muted, pinned, blocked, hiddenAt } = change.value;
      return { kind: "settings", conversation, muted, pinned, blocked, hiddenAt: hiddenAt && decodeCursor(hiddenAt) };
    }
    case "historyShown":
      return { kind: "history-shown", conversation };
    default:
      return undefined;
  }
}

export function tryDecode<D extends DescMessage>(schema: D, data: Uint8Array) {
  try {
    return fromBinary(schema, data);
  } catch {
    return undefined;
  }
}

/** Checks and copies a cursor that a store gave. One that went through JSON has often lost its bigint. */
export function checkStored({ stream, epoch, seq, tag }: Cursor): Cursor {
  try {
    parseStream("its stream", stream);
    checkId("its epoch", epoch);
    if (!isSeq(seq)) throw invalid("its seq is not an unsigned 64-bit bigint");
    if (tag !== tag >>> 0) throw invalid("its tag is not an unsigned 32-bit number");
  } catch (error) {
    throw new FatalError(`the store has a bad cursor: ${toError(error).message}`);
  }
  return Object.freeze({ stream, epoch, seq, tag });
}
