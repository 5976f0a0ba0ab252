import type { Client } from "./client.js";
import type { Live } from "./conversations/types.js";
import { callListeners } from "./emitter.js";
import type { State } from "./types.js";

/**
 * A client's state, with one more: `stalled` is connected to a gateway, but without answers from behind it, as while
 * Redis is down. Gateways keep connections through that, so the state alone cannot show it.
 */
export type Status = State | { readonly status: "stalled"; readonly userId: string };

/** Times are in milliseconds. */
export interface StatusOptions {
  /** The pause between pings. Each is a small read of Redis, and a hidden page sends none. The default is 20,000. */
  pingInterval?: number | undefined;
  /** How long a ping may take before the status is `stalled`. The default is 3,000. */
  stallAfter?: number | undefined;
}

/** Keeps a client's status up to date, for a line such as "Connected", until it is closed. */
export function watchStatus(
  client: Pick<Client, "state" | "on" | "history">,
  { pingInterval = 20_000, stallAfter = 3000 }: StatusOptions = {},
): Live<Status> {
  for (const [name, value] of Object.entries({ pingInterval, stallAfter })) {
    if (!(value > 0 && value < 2 ** 31)) throw new RangeError(`${name} must be a positive number below 2 ** 31`);
  }
  const listeners = new Set<(status: Status) => void>();
  let status: Status = client.state;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let pinging: AbortController | undefined;

  function publish(next: Status): void {
    if (next !== status) callListeners(listeners, (status = next));
  }

  function stop(): void {
    clearTimeout(timer);
    pinging?.abort();
  }

  function schedule(userId: string): void {
    timer = setTimeout(() => void ping(userId), pingInterval);
  }

  async function ping(userId: string): Promise<void> {
    if ((globalThis as { document?: Document }).document?.hidden) {
      schedule(userId);
      return;
    }
    const { signal } = (pinging = new AbortController());
    const stall = () => status.status !== "stalled" && publish({ status: "stalled", userId });
    timer = setTimeout(stall, stallAfter);
    // The page before the first entry is empty. The call repeats it for as long as the server is unavailable.
    const answered = await client.history(`user:${userId}`, { before: 1n, limit: 1, signal }).then(
      () => true,
      () => false,
    );
    if (signal.aborted) return;
    clearTimeout(timer);
    schedule(userId);
    if (answered) publish(client.state);
    else stall();
  }

  function follow(state: State): void {
    stop();
    if (state.status === "connected") schedule(state.userId);
    publish(state);
  }

  const unlisten = client.on("state", follow);
  follow(client.state);
  return {
    getSnapshot: () => status,
    subscribe(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
    close() {
      stop();
      unlisten();
      listeners.clear();
    },
  };
}
