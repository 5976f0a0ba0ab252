// What a chat shows that no live list or timeline has.

import {
  type Client,
  Code,
  type Conversation,
  type ConversationId,
  type MembersPage,
  RefusedError,
} from "@holdfast-im/client";
import { useClient } from "@holdfast-im/client/react";
import { useCallback, useEffect, useState } from "react";
import { isGroup } from "../format.js";

const POLL_MS = 2000;

/** Asks again and again while the page is visible. It gives the last answer, and the error since then. */
function usePolled<T>(ask: ((client: Client, signal: AbortSignal) => Promise<T>) | undefined): {
  answer?: T;
  error?: unknown;
} {
  const client = useClient();
  const [result, setResult] = useState<{ answer?: T; error?: unknown }>({});
  useEffect(() => {
    if (!ask) return undefined;
    const stop = new AbortController();
    let timer: number | undefined;
    const poll = async () => {
      try {
        if (!document.hidden) setResult({ answer: await ask(client, stop.signal) });
      } catch (error) {
        setResult(({ answer }) => ({ answer, error }));
      }
      if (!stop.signal.aborted) timer = window.setTimeout(() => void poll(), POLL_MS);
    };
    void poll();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [client, ask]);
  return result;
}

/** A conversation's row, even if the list has not loaded it, or leaves it out for having no message. */
export function useRow(id: ConversationId, listed: Conversation | undefined): Conversation | undefined {
  const ask = useCallback(
    async (client: Client, signal: AbortSignal) =>
      (await client.conversations({ only: [id], signal })).conversations[0],
    [id],
  );
  const asked = usePolled(listed ? undefined : ask);
  return listed ?? asked.answer;
}

/** A group's members, with how far each has read. The server does not push that, as a large group would be flooded. */
export function useMembers(id: ConversationId): { members: MembersPage | undefined; outside: boolean } {
  const ask = useCallback((client: Client, signal: AbortSignal) => client.members(id, { signal }), [id]);
  const { answer, error } = usePolled(isGroup(id) ? ask : undefined);
  const outside =
    error instanceof RefusedError && (error.code === Code.PermissionDenied || error.code === Code.NotFound);
  return { members: answer, outside };
}
