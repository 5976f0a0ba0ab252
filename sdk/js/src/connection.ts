import type { Condition, Test } from "./condition.js";
import { Code, ConnectionError, invalid, OutcomeUnknownError, RefusedError } from "./errors.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Settings } from "./options.js";
import type { CallOptions, Socket } from "./types.js";
import { CONVERSATIONS, encode, refusal, tryDecode } from "./wire.js";

/** The limit on a received message: twice the largest snapshot. */
const MAX_RECEIVE_BYTES = 2 << 20;
/** Bounds the commands that await a reply, and with them the socket's buffer. */
const MAX_PENDING = 4000;
/** How long a close waits for the server's close frame. */
const CLOSE_HANDSHAKE_MS = 2000;
/** How long the server has to answer the heartbeat that is sent after a change of network. */
const PROBE_MS = 3000;

/** One WebSocket, from before its dial to its end, with its pending commands and heartbeats. It is never reused. */
export class Connection {
  /** Why it ended. From then on it ignores its socket. */
  error: Error | undefined;
  /** The server's latest reply to a LOGIN or REFRESH. It is set once logged in. */
  loginReply: pb.LoginReply | undefined;
  /** Something was committed or acknowledged, so the connection worked. */
  progressed = false;
  /** Receives the frames that are not replies. */
  onFrame: ((frame: pb.Command, bytes: number) => void) | undefined;

  readonly #settings: Settings;
  readonly #condition: Condition;
  readonly #pending = new Map<number, (reply: pb.Command) => void>();
  #socket: Socket | undefined;
  #opened = false;
  #gone = false;
  #lastId = 0;
  #heard = 0;
  #probeWanted = false;

  constructor(settings: Settings, condition: Condition) {
    this.#settings = settings;
    this.#condition = condition;
  }

  get loggedIn(): boolean {
    return this.loginReply !== undefined && !this.error;
  }

  /** Whether the latest reply to a LOGIN or REFRESH offered the feature "conversations". */
  get offersConversations(): boolean {
    return this.loginReply?.features.includes(CONVERSATIONS) ?? false;
  }

  async open(limit = MAX_RECEIVE_BYTES): Promise<void> {
    this.throwIfEnded();
    const socket = (this.#socket = this.#settings.dial(this.#settings.url, limit));
    let failure: string | undefined; // Only `ws` gives a reason for an error; browsers do not.
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => {
      this.#opened = true;
      this.#condition.notify();
    });
    socket.addEventListener("message", (event) => this.#receive((event as { data: ArrayBuffer | string }).data, limit));
    socket.addEventListener("error", (event) => {
      const { message, error } = event as { message?: string; error?: { code?: string } };
      failure = [message, error?.code].find(Boolean);
      // After an error that it detects itself, `ws` would wait half a minute for a close frame.
      socket.terminate?.();
    });
    socket.addEventListener("close", (event) => {
      const { code, reason } = event as { code: number; reason: string };
      const detail = reason || failure;
      const why = detail ? `: ${detail}` : "";
      this.#gone = true;
      this.end(
        this.#opened
          ? new ConnectionError(`the connection closed with code ${code}${why}`, code)
          : new ConnectionError(`could not connect${why}`),
      );
    });
    await this.expect("answer to the handshake", () => this.#opened);
  }

  /** Marks the connection as ended, and wakes all that wait on it. Only the first cause counts. */
  end(cause: Error): void {
    this.error ??= cause;
    this.#pending.clear();
    this.#condition.notify();
  }

  throwIfEnded(): void {
    if (this.error) throw this.error;
  }

  /** Closes the socket, after `end`, and cancels a dial that is under way. It may wait for the server's close frame. */
  async release(awaitCloseFrame: boolean): Promise<void> {
    const socket = this.#socket;
    if (!socket || this.#gone) return;
    socket.close(1000);
    if (awaitCloseFrame) await this.#condition.within(CLOSE_HANDSHAKE_MS, () => this.#gone);
    socket.terminate?.();
  }

  /** Waits for the test to pass. Throws if the connection ends first, or the time is up. */
  async expect<T>(
    what: string,
    test: Test<T>,
    { ms = this.#settings.timeout, signal }: CallOptions & { ms?: number } = {},
  ): Promise<T> {
    const check = () => {
      this.throwIfEnded();
      return test();
    };
    // When a hidden tab or a busy process wakes up, an overdue timer can fire before messages that came in time are
    // handled. So the last tenth of the wait is a second timer, which lets those messages in first.
    const result =
      (await this.#condition.within(ms * 0.9, check, signal)) ??
      (await this.#condition.within(ms * 0.1, check, signal));
    if (!result) throw new ConnectionError(`no ${what} within ${ms} ms`);
    return result;
  }

  /** Writes a command. `onReply` runs before any later frame is seen. If this throws, nothing was sent. */
  request(type: pb.CommandType, data: Uint8Array, onReply: (reply: pb.Command) => void): void {
    if (this.error) return;
    if (this.#pending.size >= MAX_PENDING) {
      throw new RefusedError(Code.ResourceExhausted, `${MAX_PENDING} commands are waiting for a reply`);
    }
    const requestId = (this.#lastId = (this.#lastId % 0xffffffff) + 1);
    const frame = encode(pb.CommandSchema, { type, data, requestId });
    const limit = this.loginReply?.maxSendBytes;
    // Refuse an oversized command here, as the server would close the connection for it.
    if (limit && frame.length > limit) throw invalid(`the command has ${frame.length} bytes; the limit is ${limit}`);
    this.#pending.set(requestId, onReply);
    this.#socket?.send(frame);
  }

  /** Sends a command once. Unless it certainly had no effect, the error is an OutcomeUnknownError. */
  async call(type: pb.CommandType, data: Uint8Array, signal?: AbortSignal): Promise<pb.Command> {
    signal?.throwIfAborted();
    let answer: pb.Command | undefined;
    this.request(type, data, (reply) => (answer = reply));
    const reply = await this.#condition
      .until(() => answer ?? this.error, signal)
      .catch((reason: unknown) => {
        throw new OutcomeUnknownError(reason);
      });
    if (reply instanceof Error) throw new OutcomeUnknownError(reply);
    if (reply.code === Code.Unavailable) throw new OutcomeUnknownError(refusal(reply));
    if (reply.code !== 0) throw refusal(reply);
    return reply;
  }

  /**
   * Sends heartbeats to detect a dead link, and throws on one or when the connection ends. The server does not need
   * them, as the platform answers its pings. Silence counts only from when a heartbeat was really sent, so a throttled
   * timer delays the check and never fails it.
   */
  async runHeartbeats(): Promise<never> {
    const { timeout } = this.#settings;
    const seconds = this.loginReply?.heartbeatSeconds;
    const interval = seconds ? Math.min(seconds * 1000, timeout) : timeout;
    for (;;) {
      await this.#condition.within(interval, () => this.error ?? this.#probeWanted);
      this.throwIfEnded();
      const urgent = this.#probeWanted;
      const heard = this.#heard;
      const data = encode(pb.HeartbeatCommandSchema, { timestamp: BigInt(Date.now()) });
      this.#probeWanted = false;
      this.#socket?.send(encode(pb.CommandSchema, { type: pb.CommandType.HEARTBEAT, data }));
      await this.expect("sign of life from the server", () => this.#heard > heard || (this.#probeWanted && !urgent), {
        ms: urgent ? Math.min(PROBE_MS, timeout) : timeout,
      });
    }
  }

  /** Sends a heartbeat now, with a short timeout. It is for after a change of network. */
  probe(): void {
    this.#probeWanted = true;
    this.#condition.notify();
  }

  #receive(data: ArrayBuffer | string, limit: number): void {
    if (this.error) return;
    if (typeof data !== "string" && data.byteLength > limit) {
      this.end(new ConnectionError(`the server sent a message of more than ${limit} bytes`));
      return;
    }
    const frame = typeof data !== "string" && tryDecode(pb.CommandSchema, new Uint8Array(data));
    if (!frame) {
      this.end(new ConnectionError("the server sent something that is no command; is it a Holdfast gateway?"));
      return;
    }
    this.#heard++;
    if (frame.requestId === 0) {
      this.onFrame?.(frame, data.byteLength);
    } else {
      const onReply = this.#pending.get(frame.requestId);
      this.#pending.delete(frame.requestId);
      onReply?.(frame);
    }
    this.#condition.notify();
  }
}
