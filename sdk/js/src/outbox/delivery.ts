import { fromBinary, toBinary } from "@bufbuild/protobuf";
import type { Commands } from "../conversations/commands.js";
import { Code, RefusedError } from "../errors.js";
import { isTopic } from "../gate.js";
import * as pb from "../gen/holdfast/protocol/v1/protocol_pb.js";
import type { Manager } from "../manager.js";
import { attemptSend, DedupeWindowError, isWithinDedupeWindow, type Send, stopwatch } from "../sender.js";
import type { Cursor, Stream } from "../types.js";
import { decodeCursor, encode } from "../wire.js";
import type { OutboxRecord } from "./record.js";

/** The attempts to send one message of an outbox, by the table in docs/clients.md. */
export class Delivery {
  readonly #manager: Manager;
  readonly #commands: Commands;
  readonly #to: Stream;
  readonly #uuid: string;
  readonly #send: Send;
  /** The doubt is from another process, so only a wall clock knows its age, and that may have been set back. */
  readonly #inherited: boolean;

  constructor(manager: Manager, commands: Commands, to: Stream, { message, attemptedAt }: OutboxRecord) {
    this.#manager = manager;
    this.#commands = commands;
    this.#to = to;
    this.#uuid = message.uuid;
    this.#inherited = attemptedAt !== 0n;
    this.#send = {
      data: toBinary(pb.MessageCommandSchema, message),
      isReply: message.replyTo !== undefined,
      inDoubtFor: this.#inherited ? ageSince(Number(attemptedAt)) : undefined,
    };
  }

  /** Whether an attempt may have stored the message, or may be about to. */
  get inDoubt(): boolean {
    return this.#send.inDoubtFor !== undefined;
  }

  /**
   * Sends until there is a final answer, and returns the message's cursor if that is known. It waits for
   * `beforeFirstAttempt` whenever no earlier attempt is in doubt.
   */
  async run(beforeFirstAttempt: () => Promise<void>, signal: AbortSignal): Promise<Cursor | undefined> {
    const send = this.#send;
    for (let ask = this.#inherited; ; ask = true) {
      if (ask && send.inDoubtFor) {
        const answer = await this.#confirm(send.inDoubtFor, signal);
        if (answer instanceof Error) {
          if (!isWithinDedupeWindow(await this.#manager.online(signal), send.inDoubtFor())) throw answer;
        } else if (answer.stored) {
          return answer.cursor && decodeCursor(answer.cursor);
        } else {
          send.inDoubtFor = undefined;
        }
      }
      try {
        return await this.#manager.retry(() => this.#attempt(beforeFirstAttempt, signal), signal);
      } catch (error) {
        if (!(error instanceof DedupeWindowError)) throw error;
      }
    }
  }

  async #attempt(beforeFirstAttempt: () => Promise<void>, signal: AbortSignal): Promise<Cursor> {
    const send = this.#send;
    if (send.inDoubtFor) return attemptSend(this.#manager, send, signal);
    await this.#manager.online(signal);
    signal.throwIfAborted();
    // The doubt starts before the store is read, so that it also covers an attempt by another tab from then on.
    send.inDoubtFor = stopwatch();
    await beforeFirstAttempt().catch((error: unknown) => {
      send.inDoubtFor = undefined;
      throw error;
    });
    return attemptSend(this.#manager, send, signal).catch((error: unknown) => {
      if (error instanceof RefusedError && error.code !== Code.Internal) send.inDoubtFor = undefined;
      throw error;
    });
  }

  /** Asks the server whether the message was stored, or returns why it cannot tell. */
  async #confirm(age: () => number, signal: AbortSignal): Promise<pb.ConfirmReply | Error> {
    if (isTopic(this.#to)) return new DedupeWindowError();
    try {
      const reply = await this.#commands.retry((connection) => {
        // If the clock has been set back the age is unknown, and only the greatest is safe.
        const ageMs = BigInt(Math.ceil(age() < 0 ? Date.now() : age()));
        const command = { conversation: this.#to, uuid: this.#uuid, ageMs };
        return connection.call(pb.CommandType.CONFIRM, encode(pb.ConfirmCommandSchema, command), signal);
      }, signal);
      return fromBinary(pb.ConfirmReplySchema, reply.data);
    } catch (error) {
      if (error instanceof RefusedError) return error;
      throw error;
    }
  }
}

/** Times from a moment on the wall clock. If that is in the future the clock has been set back, and the age stays negative. */
function ageSince(time: number): () => number {
  const [age, elapsed] = [Date.now() - time, stopwatch()];
  return () => (age < 0 ? age : age + elapsed());
}
