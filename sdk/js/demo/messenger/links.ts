// The page's address says who the user is and which conversation is open, so links and the back button work.

import type { ConversationId } from "@holdfast-im/client";

export function linkTo(conversation: ConversationId, user?: string): string {
  const query = user === undefined ? "" : `?${new URLSearchParams({ user }).toString()}`;
  return `${query}#${new URLSearchParams({ with: conversation }).toString()}`;
}

export function openConversation(): ConversationId | undefined {
  const name = new URLSearchParams(location.hash.slice(1)).get("with") ?? "";
  return /^(system$|user:.|group:.)/.test(name) ? (name as ConversationId) : undefined;
}
