import { useMemo } from "react";
import type { Client } from "../client.js";
import type { ConversationId, Live } from "../conversations/types.js";
import { callListeners } from "../emitter.js";
import type { Message } from "../types.js";
import { NONE, useClient } from "./provider.js";
import { Resource, useResource } from "./resource.js";

/** The content of the ephemeral message that says so. */
const TYPING = "typing";
const SEND_EVERY_MS = 2000;
const SHOW_FOR_MS = 5000;
const MAX_USERS = 100;

export interface TypingResult {
  /** The others who are typing, in the order in which they began. */
  readonly users: readonly string[];
  /** Call it on each keystroke. It tells the others at most every 2 s, and not while offline. */
  readonly notify: () => void;
}

/** Who is typing in a conversation, and the way to say that this user is. */
export function useTyping(conversation: ConversationId): TypingResult {
  const client = useClient();
  const typists = useMemo(
    () => new Resource<readonly string[]>(() => watchTyping(client, conversation)),
    [client, conversation],
  );
  const notify = useMemo(() => notifier(client, conversation), [client, conversation]);
  const { snapshot: users = NONE } = useResource(typists);
  return useMemo(() => ({ users, notify }), [users, notify]);
}

function notifier(client: Client, to: ConversationId): () => void {
  let last = -Infinity;
  return () => {
    if (to === "system" || performance.now() - last < SEND_EVERY_MS) return;
    last = performance.now();
    client.sendEphemeral({ to, content: TYPING }).catch(() => undefined);
  };
}

function watchTyping(client: Client, conversation: ConversationId): Live<readonly string[]> {
  const timers = new Map<string, ReturnType<typeof setTimeout>>();
  const listeners = new Set<(users: readonly string[]) => void>();
  let users: readonly string[] = NONE;

  function set({ from, to }: Pick<Message, "from" | "to">, typing: boolean): void {
    const here = (to.startsWith("user:") ? `user:${from}` : to) === conversation;
    if (!here || from === client.userId || (!timers.has(from) && timers.size >= MAX_USERS)) return;
    clearTimeout(timers.get(from));
    if (typing)
      timers.set(
        from,
        setTimeout(() => set({ from, to }, false), SHOW_FOR_MS),
      );
    else timers.delete(from);
    if (timers.size !== users.length) callListeners(listeners, (users = [...timers.keys()]));
  }

  const stops = [
    client.on("ephemeral", (message) => message.content === TYPING && set(message, true)),
    client.on("committed", (update) => update.kind === "message" && set(update.message, false)),
  ];
  return {
    getSnapshot: () => users,
    subscribe(listener) {
      listeners.add(listener);
      return () => void listeners.delete(listener);
    },
    close() {
      for (const stop of stops) stop();
      for (const timer of timers.values()) clearTimeout(timer);
    },
  };
}
