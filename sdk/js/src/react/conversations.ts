import { useCallback, useMemo } from "react";
import type {
  ConversationId,
  ConversationList,
  ListOptions,
  ListSnapshot,
  Timeline,
  TimelineOptions,
  TimelineSnapshot,
} from "../conversations/types.js";
import type { Outbox, OutboxMessage } from "../outbox/types.js";
import type { Draft, Stream } from "../types.js";
import { NONE, useClient, useOutbox } from "./provider.js";
import { Resource, useResource } from "./resource.js";

interface Loading {
  /** The first page has neither come nor failed. */
  readonly loading: boolean;
  /** Tries the first page again, after it has failed. Later failures are retried by themselves. */
  readonly reload: () => void;
}

export interface ConversationListResult extends ListSnapshot, Loading {
  /** Adds the next page. It never rejects: a failure is the result's `error`. */
  readonly loadMore: () => Promise<void>;
}

export interface TimelineResult extends TimelineSnapshot, Loading {
  /** The conversation's messages in the outbox that are not among `messages`. Show them after those. */
  readonly pending: readonly OutboxMessage[];
  /** Adds a message to the outbox, and returns its ID. If this rejects, the message has not been taken. */
  readonly send: (draft: Omit<Draft, "to">) => Promise<string>;
  /** These take the ID of a failed message in `pending`. */
  readonly retry: Outbox["retry"];
  readonly discard: Outbox["discard"];
  /** As `loadMore` of the list. */
  readonly loadOlder: () => Promise<void>;
  readonly loadNewer: () => Promise<void>;
  /** Marks the conversation as read up to the newest of `messages`, and changes with that. It never rejects. */
  readonly markRead: () => Promise<void>;
}

const NO_LIST: ListSnapshot = { conversations: NONE, totalUnread: 0, hasMore: false, error: undefined };
const NO_TIMELINE: TimelineSnapshot = { messages: NONE, hasOlder: false, hasNewer: false, error: undefined };
const ignore = () => undefined;

/** The user's conversations, kept up to date. */
export function useConversationList({ pageSize }: Omit<ListOptions, "signal"> = {}): ConversationListResult {
  const client = useClient();
  const list = useMemo(
    () => new Resource<ListSnapshot, ConversationList>((signal) => client.openConversationList({ pageSize, signal })),
    [client, pageSize],
  );
  const { snapshot, error } = useResource(list);
  const loadMore = useCallback(() => list.use((opened) => opened.loadMore()).catch(ignore), [list]);
  return useMemo(
    () => ({ ...(snapshot ?? { ...NO_LIST, error }), loading: !snapshot && !error, reload: list.reopen, loadMore }),
    [snapshot, error, list, loadMore],
  );
}

/** A conversation's messages, kept up to date, and those that the user is sending to it. */
export function useTimeline(
  conversation: ConversationId,
  options: Omit<TimelineOptions, "signal"> = {},
): TimelineResult {
  const client = useClient();
  // These are taken apart, so that a new object with the same values does not open the timeline again.
  const { pageSize, around: { from = "", id } = {} } = options;
  const timeline = useMemo(() => {
    const around = id === undefined ? undefined : { from, id };
    return new Resource<TimelineSnapshot, Timeline>((signal) =>
      client.openTimeline(conversation, { pageSize, around, signal }),
    );
  }, [client, conversation, pageSize, from, id]);
  const { snapshot, error } = useResource(timeline);

  const { messages: outgoing, send, retry, discard } = useOutbox();
  const messages = snapshot?.messages;
  const pending = useMemo(() => {
    const isShown = (id: string) => messages?.some((message) => message.id === id && message.from === client.userId);
    return outgoing.filter(({ to, id }) => to === conversation && !isShown(id));
  }, [outgoing, messages, conversation, client]);

  // Only what has been rendered is marked, however late this is called or answered.
  const newest = messages?.at(-1);
  const markRead = useCallback(async () => {
    if (newest) await client.markRead(newest).catch(ignore);
  }, [client, newest]);

  const calls = useMemo(
    () => ({
      reload: timeline.reopen,
      retry,
      discard,
      send: (draft: Omit<Draft, "to">) => send({ ...draft, to: conversation as Stream }),
      loadOlder: () => timeline.use((opened) => opened.loadOlder()).catch(ignore),
      loadNewer: () => timeline.use((opened) => opened.loadNewer()).catch(ignore),
    }),
    [timeline, send, retry, discard, conversation],
  );
  return useMemo(
    () => ({ ...(snapshot ?? { ...NO_TIMELINE, error }), loading: !snapshot && !error, pending, markRead, ...calls }),
    [snapshot, error, pending, markRead, calls],
  );
}
