import { CloseCode } from "../errors.js";
import type { Socket } from "../types.js";
import { randomId } from "../wire.js";
import { Hub } from "./hub.js";
import { type FromHub, tabLock, type ToHub } from "./messages.js";

/** How long a hub has to answer before it counts as frozen, as a phone's background tab can be while it holds its lock. */
const HUB_TIMEOUT_MS = 3000;

/** What a client's sockets pass on, each to the next. */
export interface ClientMemory {
  /** Its last token was refused. */
  refused: boolean;
}

/** A tab's stand-in for a WebSocket. It talks to the hub, and runs one if no other tab does. It is never reused. */
export class TabSocket implements Socket {
  binaryType = "arraybuffer";
  readonly #id = randomId();
  readonly #name: string;
  readonly #dialServer: () => Socket;
  readonly #client: ClientMemory;
  readonly #channel: BroadcastChannel;
  readonly #events = new EventTarget();
  readonly #closing = new AbortController();
  /** The hub that has answered. */
  #hub: string | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** `name` is that of both the channel and the hub's lock. */
  constructor(name: string, dialServer: () => Socket, client: ClientMemory) {
    this.#client = client;
    this.#name = name;
    this.#dialServer = dialServer;
    this.#channel = new BroadcastChannel(name);
    const { signal } = this.#closing;
    const { document } = globalThis as { document?: Document }; // A worker has none.
    document?.addEventListener("visibilitychange", () => this.#hub && this.#post({ kind: "ping", tab: this.#id }), {
      signal,
    });
    this.#request(tabLock(name, this.#id), { signal }, () => {
      this.#channel.onmessage = ({ data }: MessageEvent<FromHub | ToHub>) => "hub" in data && this.#receive(data);
      this.#post({ kind: "join", tab: this.#id });
      this.#request(name, { signal }, () => this.#lead());
      return new Promise((resolve) => signal.addEventListener("abort", resolve));
    });
  }

  addEventListener(type: string, listener: (event: unknown) => void): void {
    this.#events.addEventListener(type, listener);
  }

  send(data: Uint8Array<ArrayBuffer>): void {
    this.#post({ kind: "send", tab: this.#id, data });
  }

  close(code: number, reason = ""): void {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort();
    this.#channel.close();
    clearTimeout(this.#timer);
    this.#emit("close", { code, reason });
  }

  /** Holds a lock for as long as `hold` runs. If the lock is refused or taken away, the socket closes. */
  #request(name: string, options: LockOptions, hold: () => Promise<unknown> | undefined): void {
    navigator.locks
      .request(name, options, () => (this.#closing.signal.aborted ? undefined : hold()))
      .catch((error: unknown) => this.close(CloseCode.Broken, String(error)));
  }

  /** Runs with the hub's lock. If this socket had a hub, getting the lock shows that it has gone. */
  #lead(): Promise<void> | undefined {
    if (this.#hub === undefined) return new Hub(this.#name, this.#id, this.#dialServer(), this.#closing.signal).done;
    if (this.#hub !== this.#id) this.#loseHub();
    return undefined;
  }

  #receive(message: FromHub): void {
    if (message.kind === "started") {
      if (this.#hub === undefined) this.#post({ kind: "join", tab: this.#id }, true);
      else if (this.#hub !== message.hub) this.#loseHub();
      return;
    }
    if (!message.tabs.includes(this.#id) || (this.#hub ??= message.hub) !== message.hub) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (message.kind === "open") this.#emit("open", {});
    else if (message.kind === "frame") this.#emit("message", { data: message.data.slice().buffer });
    else if (message.kind === "close") this.close(message.code, message.reason);
    // A refusal does not say whether the token had only expired, so the client gets one chance to fetch a new one.
    else if (message.kind === "refused")
      this.close(this.#client.refused ? CloseCode.TokenRefused : CloseCode.TokenExpired, message.reason);
    if (message.kind === "frame" || message.kind === "refused") this.#client.refused = message.kind === "refused";
  }

  /** Sends a message, and expects the hub to show that it is alive. */
  #post(message: ToHub, restartTimer = false): void {
    if (this.#closing.signal.aborted) return;
    this.#channel.postMessage(message);
    if (this.#timer !== undefined && !restartTimer) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      if (this.#hub === undefined) this.#request(this.#name, { steal: true }, () => this.#lead());
      else this.#loseHub();
    }, HUB_TIMEOUT_MS);
  }

  /** Closes as a draining gateway does, after which a client reconnects at once. */
  #loseHub(): void {
    this.close(CloseCode.Draining, "the tab that had the connection has gone");
  }

  #emit(type: string, fields: object): void {
    this.#events.dispatchEvent(Object.assign(new Event(type), fields));
  }
}
