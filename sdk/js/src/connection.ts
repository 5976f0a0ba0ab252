import type { Changes, Test } from "./changes.js";
import { Code, ConnectionError, invalid, OutcomeUnknownError, RefusedError } from "./errors.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Settings } from "./options.js";
import type { CallOptions, Socket } from "./types.js";
import { encode, refusal, tryDecode } from "./wire.js";

/** The limit on a received message: twice the largest snapshot. */
const MAX_RECEIVE_BYTES = 2 << 20;
/** Bounds the commands that await a reply, and with them the socket's buffer. */
const MAX_PENDING = 4000;
/** How long a close waits for the server's. */
const GOODBYE_MS = 2000;
/** How long a link that outlasted a change of network has to show that it works. */
const SUSPECT_MS = 3000;

/** One WebSocket, from before its dial to its end, with all that ends with it. It is never used again. */
export class Connection {
  /** Why it ended. From then on it ignores its socket. */
  error: Error | undefined;
  /** Set once logged in. */
  terms: pb.LoginReply | undefined;
  /** Something was committed or acknowledged, so the connection worked. */
  useful = false;
  /** Receives the frames that are not replies. */
  onFrame: ((frame: pb.Command, bytes: number) => void) | undefined;

  readonly #settings: Settings;
  readonly #changes: Changes;
  readonly #pending = new Map<number, (reply: pb.Command) => void>();
  #socket: Socket | undefined;
  #opened = false;
  #gone = false;
  #lastId = 0;
  #heard = 0;
  #suspect = false;

  constructor(settings: Settings, changes: Changes) {
    this.#settings = settings;
    this.#changes = changes;
  }

  get loggedIn(): boolean {
    return this.terms !== undefined && !this.error;
  }

  async open(limit = MAX_RECEIVE_BYTES): Promise<void> {
    this.throwIfEnded();
    const socket = (this.#socket = this.#settings.dial(this.#settings.url, limit));
    let failure: string | undefined; // Browsers never say.
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => {
      this.#opened = true;
      this.#changes.notify();
    });
    socket.addEventListener("message", (event) => this.#receive((event as { data: ArrayBuffer | string }).data, limit));
    socket.addEventListener("error", (event) => {
      const { message, error } = event as { message?: string; error?: { code?: string } };
      failure = [message, error?.code].find(Boolean);
      // After an error of its own finding, ws waits half a minute for a close frame.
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

  /** Only the first cause counts. */
  end(cause: Error): void {
    this.error ??= cause;
    this.#pending.clear();
    this.#changes.notify();
  }

  throwIfEnded(): void {
    if (this.error) throw this.error;
  }

  /** Gives up the socket, after `end`. A dial that is still under way is cancelled. */
  async release(goodbye: boolean): Promise<void> {
    const socket = this.#socket;
    if (!socket || this.#gone) return;
    socket.close(1000);
    if (goodbye) await this.#changes.within(GOODBYE_MS, () => this.#gone);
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
    // When a hidden tab or a busy process wakes up, an overdue timer can run ahead of messages that came in time. The
    // last tenth is a timer of its own, which lets them in.
    const result =
      (await this.#changes.within(ms * 0.9, check, signal)) ?? (await this.#changes.within(ms * 0.1, check, signal));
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
    const limit = this.terms?.maxSendBytes;
    // The server would answer by closing the connection.
    if (limit && frame.length > limit) throw invalid(`the command has ${frame.length} bytes; the limit is ${limit}`);
    this.#pending.set(requestId, onReply);
    this.#socket?.send(frame);
  }

  /** Sends a command once. Unless it certainly had no effect, the error is an OutcomeUnknownError. */
  async call(type: pb.CommandType, data: Uint8Array, signal?: AbortSignal): Promise<pb.Command> {
    signal?.throwIfAborted();
    let answer: pb.Command | undefined;
    this.request(type, data, (reply) => (answer = reply));
    const reply = await this.#changes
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
   * Finds out when the link is dead, and throws then or when the connection ends. The server does not need these
   * heartbeats, as the platform answers its pings. Silence counts only from when one was really sent, so a throttled
   * timer delays the check and never fails it.
   */
  async keepWatch(): Promise<never> {
    const { timeout } = this.#settings;
    const interval = this.terms?.heartbeatSeconds ? Math.min(this.terms.heartbeatSeconds * 1000, timeout) : timeout;
    for (;;) {
      await this.#changes.within(interval, () => this.error ?? this.#suspect);
      this.throwIfEnded();
      const urgent = this.#suspect;
      const heard = this.#heard;
      const data = encode(pb.HeartbeatCommandSchema, { timestamp: BigInt(Date.now()) });
      this.#suspect = false;
      this.#socket?.send(encode(pb.CommandSchema, { type: pb.CommandType.HEARTBEAT, data }));
      await this.expect("sign of life from the server", () => this.#heard > heard || (this.#suspect && !urgent), {
        ms: urgent ? Math.min(SUSPECT_MS, timeout) : timeout,
      });
    }
  }

  /** Has the link checked now, and without much patience. */
  suspect(): void {
    this.#suspect = true;
    this.#changes.notify();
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
    this.#changes.notify();
  }
}
