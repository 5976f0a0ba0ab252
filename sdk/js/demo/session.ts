import { Client } from "@holdfast-im/client";
import { IndexedDBOutboxStore } from "@holdfast-im/client/indexeddb";
import { sharedDial } from "@holdfast-im/client/tabs";
import { useCallback, useEffect, useState } from "react";
import { gateway } from "./server.js";

/** The pages check often that the server answers, so that a visitor who stops Redis sees it at once. */
export const PING_INTERVAL = 2000;

export interface Session {
  readonly client: Client;
  readonly outboxStore: IndexedDBOutboxStore;
  /** Replaces a client that has stopped for good, as after a kick. */
  readonly restart: () => void;
}

/** A client for a user, which is closed with the component. In the messenger, the user's tabs share its connection. */
export function useSession(page: "messenger" | "resume", user: string): Session | undefined {
  const [session, setSession] = useState<Session>();
  const [restarts, setRestarts] = useState(0);
  const restart = useCallback(() => setRestarts((n) => n + 1), []);
  useEffect(() => {
    const client = new Client({
      url: gateway,
      token: user, // `holdfast dev` takes the user's ID for a token.
      fromHead: true,
      maxBackoff: 2000,
      dial: page === "messenger" ? sharedDial(user) : undefined,
    });
    setSession({ client, outboxStore: new IndexedDBOutboxStore(`${page}-outbox:${user}`), restart });
    return () => void client.close();
  }, [page, user, restart, restarts]);
  return session;
}
