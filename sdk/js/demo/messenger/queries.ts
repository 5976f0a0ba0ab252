// What a chat shows that no live list or timeline has.

import type { Client, Conversation, ConversationId, MembersPage } from "@holdfast-im/client";
import { useClient } from "@holdfast-im/client/react";
import { useCallback, useEffect, useState } from "react";
import { isGroup } from "../format.js";

const POLL_MS = 2000;

/** Asks again and again while the page is visible. It gives undefined while `ask` is, or fails. */
function usePolled<T>(ask: ((client: Client, signal: AbortSignal) => Promise<T>) | undefined): T | undefined {
  const client = useClient();
  const [answer, setAnswer] = useState<T>();
  useEffect(() => {
    if (!ask) return undefined;
    const stop = new AbortController();
    let timer: number | undefined;
    const poll = async () => {
      if (!document.hidden) setAnswer(await ask(client, stop.signal).catch(() => undefined));
      if (!stop.signal.aborted) timer = window.setTimeout(() => void poll(), POLL_MS);
    };
    void poll();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [client, ask]);
  return ask && answer;
}

/** A conversation's row, even if the list has not loaded it, or leaves it out for having no message. */
export function useRow(id: ConversationId, listed: Conversation | undefined): Conversation | undefined {
  const ask = useCallback(
    async (client: Client, signal: AbortSignal) =>
      (await client.conversations({ only: [id], signal })).conversations[0],
    [id],
  );
  const asked = usePolled(listed ? undefined : ask);
  return listed ?? asked;
}

/** A group's members, with how far each has read. The server does not push that, as a large group would be flooded. */
export function useMembers(id: ConversationId): MembersPage | undefined {
  const ask = useCallback((client: Client, signal: AbortSignal) => client.members(id, { signal }), [id]);
  return usePolled(isGroup(id) ? ask : undefined);
}
