"use client";

/**
 * React hooks for a messenger's screens, for React 18 and later. They do no I/O while rendering, so they are safe in
 * strict mode and on a server, where they give their loading state.
 *
 * @packageDocumentation
 */

export { type ConversationListResult, type TimelineResult, useConversationList, useTimeline } from "./conversations.js";
export { usePresence } from "./presence.js";
export {
  HoldfastProvider,
  type HoldfastProviderProps,
  type OutboxResult,
  useClient,
  useConnection,
  useOutbox,
} from "./provider.js";
export { type TypingResult, useTyping } from "./typing.js";
