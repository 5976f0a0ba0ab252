import type { ConversationId, Message } from "@holdfast-im/client";

export const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
export const preciseClock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const shortDate = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const longDate = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });

export const isSameDay = (a: Date, b: Date): boolean => a.toDateString() === b.toDateString();
export const dayOf = (date: Date): string => (isSameDay(date, new Date()) ? "Today" : longDate.format(date));
export const timeOrDate = (date: Date): string => (isSameDay(date, new Date()) ? clock : shortDate).format(date);

/** The ID in a conversation's name. An application would look up a display name and a picture by it. */
export function nameOf(conversation: ConversationId): string {
  return conversation.slice(conversation.indexOf(":") + 1);
}

export function peerOf(conversation: ConversationId): string | undefined {
  return conversation.startsWith("user:") ? nameOf(conversation) : undefined;
}

export const isGroup = (conversation: ConversationId): boolean => conversation.startsWith("group:");

export function textOf({ content, recalled }: Pick<Message, "content" | "recalled">): string {
  return recalled ? "This message was recalled" : content || "A message without text";
}

export const count = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? "" : "s"}`;

export const reasonOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
