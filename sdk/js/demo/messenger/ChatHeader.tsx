import type { Conversation, ConversationId, ConversationSettings, MembersPage } from "@holdfast-im/client";
import { useClient, useConnection, usePresence } from "@holdfast-im/client/react";
import { type ReactElement, type RefObject, useRef, useState } from "react";
import { Avatar } from "../chat/Avatar.js";
import { ConnectionState } from "../chat/Connection.js";
import { Icon } from "../chat/Icon.js";
import { count, isGroup, nameOf, peerOf, timeOrDate } from "../format.js";
import type { Change } from "./change.js";
import { Dialog } from "./dialogs.js";
import { linkTo } from "./links.js";

interface ChatHeaderProps {
  user: string;
  id: ConversationId;
  row: Conversation | undefined;
  members: MembersPage | undefined;
  /** The user is not in the group. */
  outside: boolean;
  headingRef: RefObject<HTMLHeadingElement | null>;
  change: Change;
}

export function ChatHeader({ user, id, row, members, outside, headingRef, change }: ChatHeaderProps): ReactElement {
  const client = useClient();
  const connected = useConnection().status === "connected";
  const peer = peerOf(id);
  const presence = usePresence(peer);
  const online = connected && presence?.status === "online";
  const [showSettings, setShowSettings] = useState(false);
  const actions = useRef<HTMLDivElement>(null);

  let subtitle = !outside && members && count(members.total, "member");
  if (presence)
    subtitle = online ? "online" : presence.lastSeen ? `last seen ${timeOrDate(presence.lastSeen)}` : "offline";

  const act: Change = (call) => {
    actions.current?.closest("dialog")?.close();
    return change(call);
  };
  const setting = (name: keyof ConversationSettings, turnOn: string, turnOff: string) => (
    <button onClick={() => void act((options) => client.configure(id, { [name]: !row?.[name] }, options))}>
      {row?.[name] ? turnOff : turnOn}
    </button>
  );
  const leave = () => act((options) => client.leave(id, options).then(() => void (location.hash = "")));
  const other = peer ?? members?.members.find(({ userId }) => userId !== user)?.userId;

  return (
    <header>
      <a className="round back" href="#" aria-label="Back to the conversations">
        <Icon name="back" />
      </a>
      <Avatar name={nameOf(id)} square={isGroup(id)} online={online} />
      <div className="who">
        <h2 ref={headingRef} className="name" tabIndex={-1}>
          <bdi>{nameOf(id)}</bdi>
          {row?.muted && <Icon name="muted" label="muted" />}
        </h2>
        {/* Without a connection, the peer's presence is not known. */}
        {connected ? <p className="subtitle">{subtitle}</p> : <ConnectionState />}
      </div>
      {!outside && other !== undefined && other !== user && (
        <a className="other-side" href={linkTo(peer ? `user:${user}` : id, other)} target="_blank" rel="noreferrer">
          Open as <bdi>{other}</bdi>
        </a>
      )}
      <button
        className="round"
        hidden={outside}
        aria-label="Conversation settings"
        title="Conversation settings"
        onClick={() => setShowSettings(true)}
      >
        <Icon name="more" />
      </button>
      {showSettings && (
        <Dialog title={nameOf(id)} onClose={() => setShowSettings(false)}>
          {members && (
            <ul className="members" aria-label="Members">
              {members.members.map(({ userId }) => (
                <li key={userId}>
                  <Avatar name={userId} />
                  <bdi className="name">{userId}</bdi>
                </li>
              ))}
            </ul>
          )}
          <div ref={actions} className="menu">
            {setting("muted", "Mute", "Unmute")}
            {setting("pinned", "Pin to the top", "Unpin")}
            {peer !== undefined && peer !== user && setting("blocked", "Block", "Unblock")}
            {isGroup(id) && <button onClick={() => void leave()}>Leave the group</button>}
          </div>
        </Dialog>
      )}
    </header>
  );
}
