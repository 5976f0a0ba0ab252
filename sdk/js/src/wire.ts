// Translates between the protocol's messages and the application's, and refuses what the server would.

import { create, type DescMessage, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { FatalError, invalid, RefusedError, toError } from "./errors.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Begin, Cursor, Draft, Entry, Message, Stream } from "./types.js";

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
function checkText(what: string, text: string): void {
  if (typeof text !== "string") throw invalid(`${what} is not a string`);
  if (/\p{Surrogate}/u.test(text)) throw invalid(`${what} contains half of a surrogate pair`);
}

export function checkId(what: string, id: string): void {
  checkText(what, id);
  const bytes = new TextEncoder().encode(id).length;
  if (bytes === 0) throw invalid(`${what} is empty`);
  if (bytes > MAX_ID_BYTES) throw invalid(`${what} has ${bytes} bytes; the limit is ${MAX_ID_BYTES}`);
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
  const data = encode(pb.MessageCommandSchema, { ...address, uuid: id, content, type, extra, ephemeral });
  if (data.length > MAX_MESSAGE_BYTES) {
    throw invalid(`the message has ${data.length} bytes; the limit is ${MAX_MESSAGE_BYTES}`);
  }
  return data;
}

export function checkBytes(what: string, bytes: Uint8Array): void {
  // Unlike instanceof, this holds for an array from another frame or a test runner's sandbox.
  if (Object.prototype.toString.call(bytes) !== "[object Uint8Array]") throw invalid(`${what} is not a Uint8Array`);
}

/** Returns 128 random bits. `crypto.randomUUID` is not used, as pages that are served without TLS lack it. */
function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function refusal(frame: pb.Command): RefusedError {
  return new RefusedError(frame.code, frame.msg);
}

export function cursorOf({ cursor = create(pb.CursorSchema) }: pb.Command): Cursor {
  return Object.freeze({ stream: cursor.stream as Stream, epoch: cursor.epoch, seq: cursor.seq, tag: cursor.tag });
}

/** Decodes a BEGIN of any reason but RESUMED, which the application never sees. */
export function decodeBegin(cursor: Cursor, begin: pb.Begin): Begin {
  const { reason, snapshot } = begin;
  // An older server does not set the field, but a start after seq 0 without a snapshot means the same.
  const truncated = begin.truncated || (cursor.seq > 0n && snapshot === undefined);
  return { kind: "begin", cursor, reason: REASONS[reason] ?? "unknown", snapshot, truncated };
}

export function decodeEntry(frame: pb.Command): Entry {
  const cursor = cursorOf(frame);
  const message = decodeMessage(frame);
  if (message) return { kind: "message", cursor, message };
  const change = frame.type === pb.CommandType.MEMBERSHIP && tryDecode(pb.MembershipSchema, frame.data);
  if (change)
    return { kind: "membership", cursor, group: change.groupId, added: change.added, removed: change.removed };
  return { kind: "unknown", cursor, type: frame.type, data: frame.data };
}

export function decodeMessage(frame: pb.Command): Message | undefined {
  const message = frame.type === pb.CommandType.MESSAGE && tryDecode(pb.MessageCommandSchema, frame.data);
  if (!message) return undefined;
  return {
    id: message.uuid,
    from: message.senderId,
    to: `${KINDS[message.conversationType] ?? "user"}:${message.receiverId}`,
    content: message.content,
    // Copy the bytes: IndexedDB and postMessage would clone the whole frame behind a view of it.
    extra: message.extra.slice(),
    type: message.type,
    sentAt: new Date(Number(message.sentAt)),
  };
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
