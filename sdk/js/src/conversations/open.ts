// Builds the application's conversation list and timelines from their state machines.

import { invalid } from "../errors.js";
import type { Manager } from "../manager.js";
import type { CallOptions } from "../types.js";
import { encodeRef } from "../wire.js";
import type { Commands } from "./commands.js";
import { ListMachine } from "./list.js";
import { LiveView } from "./live.js";
import { LIMITS } from "./machine.js";
import { type End, TimelineMachine } from "./timeline.js";
import type { ConversationId, ConversationList, ListOptions, Timeline, TimelineOptions } from "./types.js";
import { checkConversation } from "./wire.js";

const DEFAULT_PAGE_SIZE = 50;
/** The most messages that one request can ask for. */
const MAX_TIMELINE_PAGE = 500;

function checkPageSize(pageSize: number, max: number): void {
  if (!Number.isInteger(pageSize) || pageSize < 1 || pageSize > max) {
    throw invalid(`pageSize must be an integer from 1 to ${max}`);
  }
}

export async function openList(
  manager: Manager,
  commands: Commands,
  { pageSize = DEFAULT_PAGE_SIZE, signal }: ListOptions,
): Promise<ConversationList> {
  checkPageSize(pageSize, LIMITS.batch);
  const machine = new ListMachine(pageSize);
  const view = new LiveView(manager, machine, (request, signal) => commands.conversations({ ...request, signal }));
  await view.open(signal);
  const { getSnapshot, subscribe, close } = view;

  async function loadMore({ signal }: CallOptions = {}): Promise<void> {
    // Calls that overlap share one page, as a scroll handler makes many.
    if (!machine.loadingMore) machine.wantMore();
    await view.waitFor(() => !machine.loadingMore, signal);
  }
  return { getSnapshot, subscribe, close, loadMore };
}

export async function openTimeline(
  manager: Manager,
  commands: Commands,
  conversation: ConversationId,
  { pageSize = DEFAULT_PAGE_SIZE, around, signal }: TimelineOptions,
): Promise<Timeline> {
  checkConversation(conversation);
  checkPageSize(pageSize, MAX_TIMELINE_PAGE);
  if (around) encodeRef("around", around); // Refuse a bad one now, and not only once there is a connection.
  const machine = new TimelineMachine(conversation, pageSize, around);
  const view = new LiveView(manager, machine, (request, signal) =>
    commands.messages(conversation, { ...request, signal }),
  );
  await view.open(signal);
  const { getSnapshot, subscribe, close } = view;

  async function load(end: End, { signal }: CallOptions = {}): Promise<void> {
    if (!machine.loading(end)) machine.want(end);
    await view.waitFor(() => !machine.loading(end), signal);
  }
  async function markRead({ signal }: CallOptions = {}): Promise<void> {
    const newest = getSnapshot().messages.at(-1);
    if (newest) await commands.mark(newest, signal);
  }
  return {
    getSnapshot,
    subscribe,
    close,
    loadOlder: (options) => load("older", options),
    loadNewer: (options) => load("newer", options),
    markRead,
  };
}
