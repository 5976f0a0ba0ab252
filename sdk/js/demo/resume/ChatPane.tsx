import { useTimeline, useTyping } from "@holdfast-im/client/react";
import { type ReactElement, useRef } from "react";
import { Composer, TypingLine } from "../chat/Composer.js";
import { Thread } from "../chat/Thread.js";
import { preciseClock, textOf } from "../format.js";
import { useKept } from "../hooks.js";
import { Pane, useProgress, wasReplayed } from "./Pane.js";

interface ChatPaneProps {
  user: string;
  title: string;
  peer: string;
  peerTitle: string;
  restart: () => void;
}

/** One user's side of the conversation, with each message's seq. */
export function ChatPane({ user, title, peer, peerTitle, restart }: ChatPaneProps): ReactElement {
  const progress = useProgress(`user:${user}`);
  const timeline = useTimeline(`user:${peer}`);
  const typing = useTyping(`user:${peer}`);
  const [draft, setDraft] = useKept(`resume-draft:${user}`, "");
  const box = useRef<HTMLTextAreaElement>(null);
  const toBox = (text: string) => {
    setDraft((typed) => [typed, text].filter(Boolean).join("\n"));
    box.current?.focus();
  };

  return (
    <Pane id={user} stream={`user:${user}`} {...{ title, progress, restart }}>
      <Thread label={`${title}'s messages`} timeline={timeline} toBox={toBox} showEndOn={progress.replays.at(-1)?.last}>
        {timeline.messages.map((message) => {
          const { from, cursor, sentAt } = message;
          const replayed = from !== user && wasReplayed(progress, cursor.seq);
          return (
            <li
              key={cursor.seq}
              className={from === user ? "message own" : "message"}
              data-replayed={replayed}
              data-recalled={message.recalled}
            >
              <span className="visually-hidden">{from === user ? title : peerTitle}</span>
              <div className="bubble">
                <p className="text" dir="auto">
                  {textOf(message)}
                </p>
              </div>
              <p className="meta">
                <span className="seq">#{String(cursor.seq)}</span>
                <time>{preciseClock.format(sentAt)}</time>
                {replayed && <span className="tag">replayed</span>}
              </p>
            </li>
          );
        })}
      </Thread>
      <TypingLine users={typing.users.map(() => peerTitle)} />
      <Composer
        label={`Write to ${peerTitle}`}
        boxRef={box}
        text={draft}
        setText={setDraft}
        onSubmit={(content) => timeline.send({ content })}
        onTyping={typing.notify}
      />
    </Pane>
  );
}
