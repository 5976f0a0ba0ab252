import { useCallback, useSyncExternalStore } from "react";
import type { Client } from "../client.js";
import type { Presence } from "../conversations/types.js";
import { useClient } from "./provider.js";

/** For each client, the components that watch each user. A client's `unwatch` would stop them all. */
const watchers = new WeakMap<Client, Map<string, { count: number; stop: () => void }>>();

/** Whether a user is online. It is undefined until that is known, and while this user has no right to know. */
export function usePresence(userId: string | undefined): Presence | undefined {
  const client = useClient();
  const subscribe = useCallback(
    (changed: () => void) => {
      if (userId === undefined) return () => undefined;
      const stops = [share(client, userId), client.on("presence", (event) => event.userId === userId && changed())];
      return () => stops.forEach((stop) => stop());
    },
    [client, userId],
  );
  const latest = () => (userId === undefined ? undefined : client.presence(userId));
  return useSyncExternalStore(subscribe, latest, () => undefined);
}

/** Watches a user until every caller has called the function that this returns. */
function share(client: Client, userId: string): () => void {
  const users = watchers.get(client) ?? new Map<string, { count: number; stop: () => void }>();
  const shared = users.get(userId) ?? { count: 0, stop: watch(client, userId) };
  watchers.set(client, users.set(userId, shared));
  shared.count++;
  return () =>
    // Wait for a microtask, in which strict mode or the next screen may ask again.
    queueMicrotask(() => {
      if (--shared.count > 0) return;
      users.delete(userId);
      shared.stop();
    });
}

/** Watches a user. If that is refused, it tries again when they write, which gives the right. */
function watch(client: Client, userId: string): () => void {
  let refused = false;
  const ask = () => {
    refused = false;
    client.watch([userId]).catch(() => (refused = true));
  };
  const stops = [
    client.on("presence", (event) => (refused ||= event.userId === userId && event.status === "ended")),
    client.on("committed", (update) => refused && update.kind === "message" && update.message.from === userId && ask()),
  ];
  ask();
  return () => {
    for (const stop of stops) stop();
    if (!refused) client.unwatch([userId]);
  };
}
