import type { Conversation, ConversationMessage, MembersPage } from "@holdfast-im/client";
import { useClient } from "@holdfast-im/client/react";
import { Fragment, type KeyboardEvent, type ReactElement, useId, useRef, useState } from "react";
import { Icon } from "../chat/Icon.js";
import { clock, dayOf, isGroup, isSameDay, textOf } from "../format.js";
import type { Change } from "./change.js";

const REACTIONS = ["👍", "❤️", "😂", "🎉"];
/** Messages of one sender that are this close are drawn as one run. */
const RUN_MS = 5 * 60_000;

interface Actions {
  user: string;
  change: Change;
  /** Has the box answer a message, or with a text edit it. It is undefined where there is no box. */
  compose: ((message: ConversationMessage, text?: string) => void) | undefined;
}

interface MessagesProps extends Actions {
  messages: readonly ConversationMessage[];
  hasOlder: boolean;
  row: Conversation | undefined;
  members: MembersPage | undefined;
}

/** A timeline's items. Only one message is in the order of Tab, and the arrow keys move among them. */
export function Messages({ messages, hasOlder, row, members, ...actions }: MessagesProps): ReactElement {
  // The line stays where it was when the conversation was opened, though the mark moves at once.
  const [firstUnreadAfter] = useState(row?.unread ? row.unreadAfter : undefined);
  const afterMark = messages.find(({ cursor }) => firstUnreadAfter !== undefined && cursor.seq > firstUnreadAfter);
  const firstUnread = hasOlder && afterMark === messages[0] ? undefined : afterMark; // An older one may be unread too.
  const [focused, setFocused] = useState<bigint>();
  const active = messages.find(({ cursor }) => cursor.seq === focused) ?? messages.at(-1);
  const byRef = new Map(messages.map((message) => [`${message.from}\n${message.id}`, message]));

  function receipt({ from, cursor }: ConversationMessage): { read: boolean; text: string } | undefined {
    if (from !== actions.user) return undefined;
    const readers =
      members?.members.filter(({ userId, readSeq }) => userId !== from && readSeq >= cursor.seq).length ?? 0;
    if (readers > 0) return { read: true, text: `Read by ${readers}` };
    return row && cursor.seq <= row.peerReadSeq ? { read: true, text: "Read" } : { read: false, text: "Sent" };
  }

  return (
    <>
      {messages.map((message, i) => {
        const previous = messages[i - 1];
        const newDay = !previous || !isSameDay(previous.sentAt, message.sentAt);
        const continues =
          previous?.from === message.from && message.sentAt.getTime() - previous.sentAt.getTime() < RUN_MS;
        return (
          <Fragment key={message.cursor.seq}>
            {newDay && <li className="divider">{dayOf(message.sentAt)}</li>}
            {message === firstUnread && <li className="divider unread">New messages</li>}
            <Message
              {...actions}
              message={message}
              parent={message.replyTo && byRef.get(`${message.replyTo.from}\n${message.replyTo.id}`)}
              continues={continues && !newDay && message !== firstUnread}
              receipt={receipt(message)}
              active={message === active}
              onFocus={(focused) => setFocused(focused ? message.cursor.seq : undefined)}
            />
          </Fragment>
        );
      })}
    </>
  );
}

function moveFocus(event: KeyboardEvent<HTMLElement>): void {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const items = Array.from(event.currentTarget.parentElement?.querySelectorAll<HTMLElement>(".message") ?? []);
  items[items.indexOf(event.currentTarget) + step]?.focus();
}

interface MessageProps extends Actions {
  message: ConversationMessage;
  parent: ConversationMessage | undefined;
  continues: boolean;
  receipt: { read: boolean; text: string } | undefined;
  active: boolean;
  onFocus: (focused: boolean) => void;
}

function Message({
  user,
  message,
  parent,
  continues,
  receipt,
  active,
  onFocus,
  change,
  compose,
}: MessageProps): ReactElement {
  const client = useClient();
  const item = useRef<HTMLLIElement>(null);
  const textId = useId();
  const [expanded, setExpanded] = useState(false);
  const { from, recalled, reactions, replyTo } = message;
  const own = from === user;
  const tabIndex = active ? 0 : -1;

  /** Closes the actions, without leaving the focus on a button that has gone, and then runs one. */
  const choose = (action?: () => unknown) => () => {
    item.current?.focus();
    setExpanded(false);
    action?.();
  };
  const isMine = (key: string) => reactions.some((reaction) => reaction.key === key && reaction.users.includes(user));
  const toggle = (key: string) =>
    choose(() => change((options) => client[isMine(key) ? "unreact" : "react"](message, key, options)));

  return (
    <li
      ref={item}
      className={own ? "message own" : "message"}
      data-continues={continues}
      data-recalled={recalled}
      tabIndex={tabIndex}
      onFocus={() => onFocus(true)}
      onBlur={({ currentTarget, relatedTarget }) => currentTarget.contains(relatedTarget) || onFocus(false)}
      onKeyDown={(event) => (event.key === "Escape" ? choose()() : moveFocus(event))}
    >
      <bdi className={!own && !continues && isGroup(message.conversation) ? "sender" : "visually-hidden"}>
        {own ? "You" : from}
      </bdi>
      <div className="line">
        <div className="bubble">
          {replyTo && (
            <p className="quote">
              <span className="visually-hidden">In reply to</span>
              <bdi className="sender">{replyTo.from}</bdi>
              <bdi>{parent ? textOf(parent) : "An earlier message"}</bdi>
            </p>
          )}
          <p id={textId} className="text" dir="auto">
            {textOf(message)}
          </p>
          <p className="meta">
            {message.editedAt && !recalled && <span>edited</span>}
            <time dateTime={message.sentAt.toISOString()}>{clock.format(message.sentAt)}</time>
            {receipt && !recalled && (
              <span title={receipt.text}>
                <Icon name={receipt.read ? "checks" : "check"} label={receipt.text} />
              </span>
            )}
          </p>
        </div>
        {!recalled && (
          <button
            className="round reveal"
            aria-label="Actions"
            aria-describedby={textId}
            aria-expanded={expanded}
            tabIndex={tabIndex}
            onClick={() => setExpanded(!expanded)}
          >
            <Icon name="more" />
          </button>
        )}
      </div>
      {expanded && !recalled && (
        <p className="actions" ref={showWhole}>
          {REACTIONS.map((key) => (
            <button
              key={key}
              className="emoji"
              aria-label={`React with ${key}`}
              aria-pressed={isMine(key)}
              onClick={toggle(key)}
            >
              {key}
            </button>
          ))}
          {compose && from && <button onClick={choose(() => compose(message))}>Reply</button>}
          {compose && own && <button onClick={choose(() => compose(message, message.content))}>Edit</button>}
          {own && <button onClick={choose(() => change((options) => client.recall(message, options)))}>Recall</button>}
        </p>
      )}
      {reactions.length > 0 && (
        <p className="reactions">
          {reactions.map(({ key, count, users }) => (
            <button
              key={key}
              title={users.join(", ")}
              aria-pressed={isMine(key)}
              tabIndex={tabIndex}
              onClick={toggle(key)}
            >
              <bdi>{key}</bdi> {count}
            </button>
          ))}
        </p>
      )}
    </li>
  );
}

function showWhole(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}
