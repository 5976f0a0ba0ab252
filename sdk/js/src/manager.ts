import { fromBinary } from "@bufbuild/protobuf";
import { Condition } from "./condition.js";
import { Connection } from "./connection.js";
import { Emitter } from "./emitter.js";
import {
  CloseCode,
  ClosedError,
  Code,
  ConnectionError,
  FatalError,
  isRetryable,
  lacksConversations,
  OutcomeUnknownError,
  RefusedError,
  toError,
} from "./errors.js";
import * as pb from "./gen/holdfast/protocol/v1/protocol_pb.js";
import type { Settings } from "./options.js";
import { Receiver } from "./receiver.js";
import type { Cursor, State } from "./types.js";
import { CONVERSATIONS, encode, tryDecode } from "./wire.js";

/** How long an idle connection must last to reset the backoff. */
const STABLE_MS = 5000;
/** How long a refused login waits for the close code that says what to do next. */
const REFUSAL_MS = 5000;
/** How long a close waits for a running commit. */
const CLOSE_MS = 3000;
/** How often a command is tried against ResourceExhausted. A spent quota can last hours, so the caller is told. */
const EXHAUSTED_TRIES = 3;
/** The most cursors in a login. A connection may follow 1,000 streams, and one is left for the inbox. */
const MAX_RESUME = 999;
/** The close code for a message above the gateway's limit. */
const TOO_LARGE = 1009;

/** The close codes after which the client stops. */
const FINAL_CODES: unknown[] = [CloseCode.TokenRefused, CloseCode.Kicked, CloseCode.Replaced];
/** The close codes after which the client reconnects without backoff. */
const IMMEDIATE_CODES: unknown[] = [CloseCode.Draining, CloseCode.TokenExpired];

/** Owns reconnecting. One loop runs one connection at a time, and is the only source of state events. */
export class Manager {
  readonly condition = new Condition();
  readonly events = new Emitter();
  readonly settings: Settings;
  readonly receiver: Receiver;
  state: State = { status: "idle" };
  userId: string | undefined;
  /** Runs after each login, before any later frame is seen. */
  onLogin: (() => void) | undefined;
  /** Sees each frame that is not a reply, and returns true to keep it from the receiver. */
  intercept: ((frame: pb.Command) => boolean) | undefined;

  #loop: Promise<void> | undefined;
  #connection: Connection | undefined;
  #closed: ClosedError | undefined;
  #suspended = false;
  /** Cuts the current backoff short. */
  #skipBackoff = false;
  #maxResume = MAX_RESUME;

  constructor(settings: Settings) {
    this.settings = settings;
    this.receiver = new Receiver(settings, this.condition, this.events, (error) => void this.stop(error));
  }

  /** The connection, if it is logged in. */
  get current(): Connection | undefined {
    return this.#connection?.loggedIn ? this.#connection : undefined;
  }

  start(): Promise<void> {
    // Start in a microtask, so that the caller can still add its listeners.
    return (this.#loop ??= Promise.resolve().then(() => this.#run()));
  }

  /** Stops the client for good. Only the first cause counts. */
  stop(cause?: Error): Promise<void> {
    this.#closed ??= new ClosedError(cause);
    void this.receiver.stop();
    this.#interrupt(this.#closed);
    return this.start();
  }

  suspend(): void {
    this.#suspended = true;
    this.#interrupt(new AbandonedError("the client was suspended"));
  }

  resume(): void {
    this.#suspended = false;
    this.#skipBackoff = true;
    this.condition.notify();
  }

  throwIfClosed(): void {
    if (this.#closed) throw this.#closed;
  }

  /** Waits for a connection that is logged in. */
  online(signal?: AbortSignal): Promise<Connection> {
    void this.start();
    return this.condition.until(() => {
      this.throwIfClosed();
      signal?.throwIfAborted();
      return this.current;
    }, signal);
  }

  /** Repeats an attempt, which must be safe to repeat, until it has a final answer. */
  async retry<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let failures = 0, exhausted = 0; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        const cause = error instanceof OutcomeUnknownError ? error.cause : error;
        signal?.throwIfAborted();
        this.throwIfClosed();
        if (cause instanceof RefusedError) {
          if (cause.code === Code.ResourceExhausted) exhausted++;
          if (!isRetryable(cause.code) || exhausted >= EXHAUSTED_TRIES) throw error;
          await this.backOff(failures, signal);
        } else if (cause === error) {
          throw error;
        } // Otherwise the connection was lost, and the next attempt waits for another.
      }
    }
  }

  /** Waits before a retry, after so many earlier failures. The wait ends early if the client closes. */
  async backOff(failures: number, signal?: AbortSignal): Promise<void> {
    await this.condition.within(this.settings.backoff(failures), () => this.#closed, signal);
  }

  /**
   * Throws unless the server offers the feature "conversations". If it did not at the login, a REFRESH asks once more,
   * since servers are upgraded under live connections.
   */
  async requireConversations(connection: Connection, signal?: AbortSignal): Promise<void> {
    if (!connection.offersConversations) await this.refresh(connection, signal);
    if (!connection.offersConversations) throw lacksConversations();
  }

  /** Presents a new token on a connection that is logged in. */
  async refresh(connection: Connection, signal?: AbortSignal): Promise<void> {
    const token = await this.#token(connection, signal).catch((error: unknown) => {
      if (error instanceof FatalError) void this.stop(error);
      throw error === connection.error ? new OutcomeUnknownError(error) : error;
    });
    const reply = await connection.call(pb.CommandType.REFRESH, this.#loginCommand(token), signal);
    connection.loginReply = fromBinary(pb.LoginReplySchema, reply.data);
    this.condition.notify();
  }

  async #run(): Promise<void> {
    const unlisten = this.#listen();
    let released: Promise<void> | undefined;
    for (let failures = 0; !this.#closed;) {
      if (this.#suspended) {
        this.#emitState({ status: "suspended" });
        await this.condition.until(() => this.#closed ?? !this.#suspended);
        failures = 0;
        continue;
      }
      const connection = (this.#connection = new Connection(this.settings, this.condition));
      this.#emitState({ status: "connecting" });
      const { error, stable } = await this.#serve(connection);
      const closeCode = error instanceof ConnectionError ? error.closeCode : undefined;
      if (error instanceof FatalError || FINAL_CODES.includes(closeCode)) void this.stop(error);
      released = connection.release(this.#halted());
      if (this.#halted()) continue;

      // The LOGIN was over the server's size limit, which only its reply would have named. Send fewer cursors.
      if (closeCode === TOO_LARGE && !connection.loginReply) this.#maxResume >>= 1;
      if (stable) failures = 0;
      // Reconnect at once after a drain or an expired token, but not twice in a row, which could hammer a gateway.
      const atOnce = failures === 0 && IMMEDIATE_CODES.includes(closeCode);
      const retryIn = atOnce || error instanceof AbandonedError ? 0 : this.settings.backoff(failures);
      failures++;
      this.#skipBackoff = retryIn === 0; // Even a timer of 0 can take a minute in a hidden tab.
      this.#emitState({ status: "disconnected", error, retryIn });
      await this.condition.within(retryIn, () => this.#halted() || this.#skipBackoff);
    }
    unlisten();
    await Promise.all([released, this.condition.within(CLOSE_MS, this.condition.watch(this.receiver.stop()))]);
    this.#emitState({ status: "closed", error: this.#closed });
    this.events.close();
  }

  /** Runs a connection to its end. It was stable, which resets the backoff, if it made progress or lasted. */
  async #serve(connection: Connection): Promise<{ error: Error; stable: boolean }> {
    let since = Infinity;
    connection.onFrame = (frame, bytes) => {
      if (!this.intercept?.(frame)) this.receiver.receive(frame, bytes);
    };
    try {
      // Get the token and the cursors before the dial, as the server gives a new socket little time to log in.
      const token = await this.#token(connection);
      await this.receiver.connect(connection);
      await connection.open();
      await this.#logIn(connection, token);
      since = performance.now();
      return await Promise.race([connection.runHeartbeats(), this.#runRefreshes(connection)]);
    } catch (thrown) {
      const error = connection.error ?? toError(thrown);
      connection.end(error);
      return { error, stable: connection.progressed || performance.now() - since >= STABLE_MS };
    }
  }

  async #token(connection: Connection, signal?: AbortSignal): Promise<string> {
    connection.throwIfEnded();
    const result = this.condition.watch(Promise.resolve().then(this.settings.token));
    const { value } = await connection.expect("token", result, { signal });
    if (typeof value !== "string") throw new FatalError("the token function did not return a string");
    return value;
  }

  /** Logs in. A server that is unavailable keeps the socket open, so the login is retried on the same socket. */
  async #logIn(connection: Connection, token: string): Promise<void> {
    for (let failures = 0; ; failures++) {
      const resume = this.receiver.resume(this.#maxResume);
      const fromHead = this.settings.fromHead && !this.receiver.hasInboxCursor();
      let answer: pb.Command | undefined;
      connection.request(pb.CommandType.LOGIN, this.#loginCommand(token, resume, fromHead), (reply) => {
        answer = reply;
        // Record the login in this callback and not after the wait, as the streams' frames follow the reply at once.
        connection.loginReply = reply.code === 0 ? tryDecode(pb.LoginReplySchema, reply.data) : undefined;
        if (!connection.loginReply) return;
        this.userId = connection.loginReply.userId;
        this.receiver.loggedIn(resume);
        this.onLogin?.();
        this.#emitState({ status: "connected", userId: this.userId });
      });
      const reply = await connection.expect("reply to the login", () => answer);
      if (connection.loginReply) return;
      if (reply.code === 0) throw new ConnectionError("the reply to the login cannot be read");
      const retryable = isRetryable(reply.code);
      await this.condition.within(retryable ? this.settings.backoff(failures) : REFUSAL_MS, () => connection.error);
      // Only a close code stops the client. If none comes, the fault may be temporary, so reconnect.
      if (!retryable) throw new ConnectionError(`the login failed with code ${reply.code}: ${reply.msg}`);
      token = await this.#token(connection);
    }
  }

  #loginCommand(token: string, resume: Cursor[] = [], fromHead = false): Uint8Array {
    const { deviceId, loginExtra: extra } = this.settings;
    return encode(pb.LoginCommandSchema, { token, deviceId, extra, resume, fromHead, features: [CONVERSATIONS] });
  }

  /**
   * Replaces each token after three quarters of its time: one of an hour after 45 minutes, and if that fails again with
   * 3m45s, 56s and 14s left. If every try fails, the server closes with 4002. Throws when the connection ends.
   */
  async #runRefreshes(connection: Connection): Promise<never> {
    for (;;) {
      const { loginReply } = connection;
      const left = loginReply?.expiresAt ? Number(loginReply.expiresAt) - Date.now() : Infinity;
      // The server has accepted the token, so if it seems to have expired, our clock is ahead. Use a fixed delay.
      const delay = left > 0 ? Math.max(left * 0.75, 1000) : 30_000;
      const due = Date.now() + delay;
      // The test reads the clock again on every frame, in case the browser throttles the timer.
      await this.condition.within(
        delay,
        () => connection.error ?? (connection.loginReply !== loginReply || Date.now() >= due),
      );
      connection.throwIfEnded();
      if (connection.loginReply === loginReply) await this.refresh(connection).catch(() => undefined);
    }
  }

  /** Listens for the browser going online and the tab becoming visible. Returns the function that stops listening. */
  #listen(): () => void {
    const page = globalThis as Partial<Pick<Window, "addEventListener" | "removeEventListener" | "document">>;
    const visible = () => {
      if (page.document?.hidden) return;
      this.#skipBackoff = true;
      this.condition.notify();
    };
    const online = () => {
      this.#skipBackoff = true;
      if (this.current) this.current.probe();
      else this.#interrupt(new AbandonedError("the network changed")); // An attempt on the old network may hang.
    };
    page.addEventListener?.("online", online);
    page.document?.addEventListener("visibilitychange", visible);
    return () => {
      page.removeEventListener?.("online", online);
      page.document?.removeEventListener("visibilitychange", visible);
    };
  }

  #interrupt(cause: Error): void {
    this.#connection?.end(cause);
    this.condition.notify();
  }

  #halted(): boolean {
    return this.#closed !== undefined || this.#suspended;
  }

  #emitState(state: State): void {
    this.state = state;
    this.events.emit("state", state);
  }
}

/** The client itself gave the connection up, so the next one need not wait. */
class AbandonedError extends ConnectionError {}
