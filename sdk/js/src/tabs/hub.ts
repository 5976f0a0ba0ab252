import { CloseCode } from "../errors.js";
import type { Socket } from "../types.js";
import { type FromHub, type Notice, tabLock, type ToHub } from "./messages.js";
import { Multiplexer } from "./multiplexer.js";

/** If a tab leaves when the server has been silent for this long, the link counts as dead. No client gives up sooner. */
const SILENCE_MS = 2500;
/** How long a hub that has closed keeps its lock, at most, for its tabs to read the close code. */
const LINGER_MS = 1000;

/** The real socket, and the tabs that share it. It lasts for one connection, or until its own tab's socket closes. */
export class Hub {
  /** Resolves when the next hub may start. */
  readonly done: Promise<void>;
  readonly #name: string;
  readonly #id: string;
  readonly #socket: Socket;
  readonly #channel: BroadcastChannel;
  readonly #multiplexer: Multiplexer;
  /** For each tab, a promise that resolves when it has gone. */
  readonly #tabs = new Map<string, Promise<unknown>>();
  #state: "dialing" | "open" | "closed" = "dialing";
  /** When the first frame was sent that the server has not yet followed with one of its own. */
  #unansweredSince: number | undefined;
  #finish!: () => void;

  constructor(name: string, id: string, socket: Socket, ownTabClosed: AbortSignal) {
    this.#name = name;
    this.#id = id;
    this.#socket = socket;
    this.done = new Promise((resolve) => (this.#finish = resolve));
    this.#multiplexer = new Multiplexer({
      toServer: (data) => {
        this.#unansweredSince ??= performance.now();
        socket.send(data);
      },
      toTabs: (tabs, data) => this.#tell(tabs, { kind: "frame", data }),
      refuse: (tab, reason) => this.#tell([tab], { kind: "refused", reason }),
    });

    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => {
      this.#state = "open";
      this.#tell([...this.#tabs.keys()], { kind: "open" });
    });
    socket.addEventListener("message", (event) => {
      this.#unansweredSince = undefined;
      const { data } = event as { data: ArrayBuffer | string };
      if (typeof data === "string" || !this.#multiplexer.fromServer(new Uint8Array(data))) {
        this.#close(CloseCode.Broken, "the server sent something that is no command; is it a Holdfast gateway?");
      }
    });
    socket.addEventListener("close", (event) => {
      const { code, reason } = event as CloseEvent;
      this.#close(code, reason);
    });
    ownTabClosed.addEventListener("abort", () =>
      this.#close(CloseCode.Draining, "the tab that had the connection has gone"),
    );

    this.#channel = new BroadcastChannel(name);
    this.#channel.onmessage = ({ data }: MessageEvent<FromHub | ToHub>) => "tab" in data && this.#receive(data);
    this.#add(id); // Its own tab must hear of a dial that fails at once.
    this.#channel.postMessage({ kind: "started", hub: id } satisfies FromHub);
  }

  #receive(message: ToHub): void {
    const { tab } = message;
    if (message.kind === "join" && !this.#tabs.has(tab)) this.#add(tab);
    if (!this.#tabs.has(tab)) return;
    this.#tell([tab], { kind: "alive" });
    if (message.kind === "send" && this.#state === "open") this.#multiplexer.fromTab(tab, message.data);
  }

  #add(tab: string): void {
    this.#tabs.set(
      tab,
      navigator.locks.request(tabLock(this.#name, tab), () => this.#remove(tab)),
    );
    if (this.#state === "open") this.#tell([tab], { kind: "open" });
  }

  #remove(tab: string): void {
    if (this.#state === "closed") return;
    this.#tabs.delete(tab);
    if (performance.now() - (this.#unansweredSince ?? Infinity) >= SILENCE_MS) {
      this.#close(CloseCode.Broken, "no sign of life from the server");
    } else {
      this.#multiplexer.remove(tab);
    }
  }

  #close(code: number, reason: string): void {
    if (this.#state === "closed") return;
    // A refused token is the fault of the tab that presented it. The others try their own.
    const blameless = code === CloseCode.TokenRefused ? this.#multiplexer.waitingForLogin(this.#tabs.keys()) : [];
    this.#tell(blameless, { kind: "close", code: CloseCode.Draining, reason: "another tab's login was refused" });
    this.#tell([...this.#tabs.keys()], { kind: "close", code, reason });
    this.#state = "closed";
    this.#channel.close();
    this.#socket.close(1000);
    setTimeout(this.#finish, LINGER_MS);
    void Promise.allSettled(this.#tabs.values()).then(this.#finish);
  }

  #tell(tabs: string[], notice: Notice): void {
    if (this.#state === "closed" || tabs.length === 0) return;
    this.#channel.postMessage({ ...notice, tabs, hub: this.#id } satisfies FromHub);
  }
}
