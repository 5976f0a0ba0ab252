// The form in which an outbox stores a message: an OutboxRecord in base64, so that any store of strings will do.

import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { base64Decode, base64Encode } from "@bufbuild/protobuf/wire";
import { HoldfastError, OutcomeUnknownError, RefusedError, toError } from "../errors.js";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import { toMessage } from "../wire.js";
import type { OutboxMessage } from "./types.js";

export type OutboxRecord = pb.OutboxRecord & { message: pb.MessageCommand };

export function encodeRecord(record: OutboxRecord): string {
  return base64Encode(toBinary(pb.OutboxRecordSchema, record));
}

export function decodeRecord(key: string, value: string): OutboxRecord {
  try {
    const record = fromBinary(pb.OutboxRecordSchema, base64Decode(value));
    if (record.message?.uuid !== key) throw new Error("it has no message with that ID");
    return record as OutboxRecord;
  } catch (cause) {
    const why = toError(cause).message;
    throw new HoldfastError(`the outbox's record ${JSON.stringify(key)} cannot be read: ${why}`, { cause });
  }
}

/** The fields that record a failure. */
export function failureFields(error: Error): Pick<OutboxRecord, "failed" | "code" | "msg"> {
  const cause = error instanceof OutcomeUnknownError ? toError(error.cause) : error;
  return { failed: true, code: cause instanceof RefusedError ? cause.code : 0, msg: cause.message };
}

/** The application's view of a record that has not been sent. */
export function toOutboxMessage({ message, createdAt, attemptedAt, failed, code, msg }: OutboxRecord): OutboxMessage {
  const { id, to, content, extra, type, replyTo } = toMessage(message);
  let error: Error | undefined;
  if (failed) error = code === 0 ? new HoldfastError(msg) : new RefusedError(code, msg);
  if (failed && attemptedAt !== 0n) error = new OutcomeUnknownError(error);
  return Object.freeze({
    ...{ id, to, content, extra, type, replyTo, createdAt: new Date(Number(createdAt)) },
    ...{ status: failed ? ("failed" as const) : ("sending" as const), error, cursor: undefined },
  });
}
