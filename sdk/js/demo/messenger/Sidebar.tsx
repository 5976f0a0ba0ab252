import type { Conversation, ConversationId, OutboxMessage } from "@holdfast-im/client";
import {
  type ConversationListResult,
  useConnection,
  useOutbox,
  usePresence,
  useTyping,
} from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useRef, useState } from "react";
import { Avatar } from "../chat/Avatar.js";
import { ConnectionButton, ConnectionState } from "../chat/Connection.js";
import { Icon } from "../chat/Icon.js";
import { LoadWhenSeen } from "../chat/Thread.js";
import { isGroup, nameOf, peerOf, textOf, timeOrDate } from "../format.js";
import { NewConversationDialog, SwitchUserDialog } from "./dialogs.js";
import { linkTo } from "./links.js";

interface SidebarProps {
  user: string;
  list: ConversationListResult;
  open: ConversationId | undefined;
  restart: () => void;
}

export function Sidebar({ user, list, open, restart }: SidebarProps): ReactElement {
  const [dialog, setDialog] = useState<"new" | "user">();
  const closed = useConnection().status === "closed";
  const unsent = useOutbox().messages.filter(({ status }) => status !== "sent");
  const rows = new Map(list.conversations.map((row) => [row.id, row]));
  // A conversation whose only messages are unsent has no row yet, and must still be found.
  const unlisted = unsent.map(({ to }) => to as ConversationId).filter((id) => !rows.has(id));
  const ids = closed ? [] : [...new Set(unlisted), ...rows.keys()];

  return (
    <nav className="sidebar" aria-label="Conversations">
      <header>
        <img src="icon.svg" alt="" width="30" height="30" />
        <strong className="brand">Holdfast</strong>
        {list.totalUnread > 0 && !closed && <Badge unread={list.totalUnread} />}
        {!closed && (
          <button
            className="round"
            aria-label="New conversation"
            title="New conversation"
            onClick={() => setDialog("new")}
          >
            <Icon name="plus" />
          </button>
        )}
      </header>
      <div className="rows">
        <ul>
          {ids.map((id) => (
            <Row
              key={id}
              {...{ user, id }}
              row={rows.get(id)}
              unsent={unsent.filter(({ to }) => to === id)}
              current={id === open}
            />
          ))}
        </ul>
        {list.hasMore && !closed && (
          <LoadWhenSeen key={rows.size} load={list.loadMore} text="Load more conversations" />
        )}
        {list.error && !closed && <p className="hint error">The list could not be loaded: {list.error.message}</p>}
        {!list.error && !closed && ids.length === 0 && (
          <p className="hint">{list.loading ? "Loading…" : "No conversations yet."}</p>
        )}
      </div>
      <a className="other-page" href="resume">
        <strong>See a client resume</strong>
        Two users and a live feed, with their cursors
      </a>
      <footer>
        <button
          className="me"
          aria-label={`${user}: switch user`}
          title="Switch user"
          onClick={() => setDialog("user")}
        >
          <Avatar name={user} />
        </button>
        <div className="who">
          <bdi className="name">{user}</bdi>
          <ConnectionState />
        </div>
        <ConnectionButton restart={restart} />
      </footer>
      {dialog === "new" && <NewConversationDialog user={user} onClose={() => setDialog(undefined)} />}
      {dialog === "user" && <SwitchUserDialog user={user} onClose={() => setDialog(undefined)} />}
    </nav>
  );
}

interface RowProps {
  user: string;
  id: ConversationId;
  row: Conversation | undefined;
  unsent: OutboxMessage[];
  current: boolean;
}

function Row({ user, id, row, unsent, current }: RowProps): ReactElement {
  const presence = usePresence(peerOf(id));
  const online = useConnection().status === "connected" && presence?.status === "online";
  const typing = useTyping(id).users.length > 0;
  const shown = unsent.find(({ status }) => status === "failed") ?? unsent.at(-1);
  const last = row?.last;

  // On a narrow screen the chat's "Back" has just gone, so the focus returns to where it came from.
  const link = useRef<HTMLAnchorElement>(null);
  const wasCurrent = useRef(current);
  useEffect(() => {
    if (wasCurrent.current && document.activeElement === document.body) link.current?.focus();
    wasCurrent.current = current;
  }, [current]);

  return (
    <li>
      <a ref={link} className="row" href={linkTo(id)} aria-current={current && "page"}>
        <Avatar name={nameOf(id)} square={isGroup(id)} online={online} />
        <span className="line">
          <bdi className="name">{nameOf(id)}</bdi>
          <span className="visually-hidden">{isGroup(id) ? "group" : online && "online"}</span>
          {row?.pinned && <Icon name="pinned" label="pinned" />}
          {row?.muted && <Icon name="muted" label="muted" />}
          {row?.activeAt && <time>{timeOrDate(row.activeAt)}</time>}
        </span>
        <span className="line">
          <span className="preview" data-status={typing ? "typing" : shown?.status}>
            {typing ? (
              "typing…"
            ) : shown ? (
              <>
                {shown.status === "failed" ? "Not sent" : "Not sent yet"}: <bdi>{shown.content}</bdi>
              </>
            ) : row?.blocked ? (
              "Blocked"
            ) : last ? (
              <>
                {last.from === user ? "You: " : isGroup(id) && last.from && <bdi>{last.from}: </bdi>}
                <bdi>{textOf(last)}</bdi>
              </>
            ) : (
              "No messages"
            )}
          </span>
          {row && row.unread > 0 && <Badge unread={row.unread} quiet={row.muted} />}
        </span>
      </a>
    </li>
  );
}

function Badge({ unread, quiet }: { unread: number; quiet?: boolean }): ReactElement {
  return (
    <span className="badge" data-quiet={quiet}>
      {unread}
      <span className="visually-hidden"> unread</span>
    </span>
  );
}
