import type { Conversation, ConversationId, ConversationMessage } from "@holdfast-im/client";
import { useClient, useConnection, useTimeline, useTyping } from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useRef, useState } from "react";
import { Composer, TypingLine, useDraft } from "../chat/Composer.js";
import { Icon } from "../chat/Icon.js";
import { Thread } from "../chat/Thread.js";
import { isGroup, nameOf, reasonOf, textOf } from "../format.js";
import { ChatHeader } from "./ChatHeader.js";
import { Messages } from "./Messages.js";
import { useMembers, useRow } from "./queries.js";

/** Makes a change at the server now. Unlike a message, it is not kept for later, so it fails if that takes long. */
export type Change = (call: (options: { signal: AbortSignal }) => Promise<void>) => Promise<void>;

interface ChatProps {
  user: string;
  id: ConversationId;
  listed: Conversation | undefined;
}

export function Chat({ user, id, listed }: ChatProps): ReactElement {
  const client = useClient();
  const connected = useConnection().status === "connected";
  const timeline = useTimeline(id);
  const typing = useTyping(id);
  const row = useRow(id, listed);
  const members = useMembers(id);

  const box = useRef<HTMLTextAreaElement>(null);
  const [draft, setDraft] = useDraft(JSON.stringify(["draft", user, id]));
  const [replyTo, setReplyTo] = useState<ConversationMessage>();
  const [editing, setEditing] = useState<{ message: ConversationMessage; text: string }>();
  const [error, setError] = useState("");
  const quoted = editing?.message ?? replyTo;

  // A phone's keyboard would cover the messages, so there the focus goes to the heading.
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    heading.current?.focus();
    if (matchMedia("(pointer: fine)").matches) box.current?.focus();
  }, []);

  const change: Change = async (call) => {
    if (!connected) throw new Error("this needs a working connection");
    await call({ signal: AbortSignal.timeout(10_000) });
  };
  const tryChange: Change = (call) => {
    setError("");
    return change(call).catch((cause: unknown) => setError(`That did not work: ${reasonOf(cause)}`));
  };
  function compose(reply?: ConversationMessage, edit?: ConversationMessage): void {
    setReplyTo(reply);
    setEditing(edit && { message: edit, text: edit.content });
    box.current?.focus();
  }
  async function submit(content: string): Promise<void> {
    if (editing)
      await change((options) => client.edit(editing.message, { content, extra: editing.message.extra }, options));
    else await timeline.send({ content, replyTo });
    compose();
  }

  return (
    <section className="chat" aria-label={nameOf(id)}>
      <ChatHeader {...{ user, id, row, members }} headingRef={heading} change={tryChange} />
      <Thread
        label="Messages"
        timeline={timeline}
        onSeen={timeline.markRead}
        toBox={(text) => {
          setDraft((typed) => [typed, text].filter(Boolean).join("\n"));
          compose();
        }}
      >
        <Messages
          {...{ user, row, members }}
          messages={timeline.messages}
          change={tryChange}
          onReply={(message) => compose(message)}
          onEdit={(message) => compose(undefined, message)}
        />
      </Thread>
      <TypingLine users={typing.users} />
      {error && (
        <p className="hint error" role="alert">
          {error}
        </p>
      )}
      {row?.blocked ? (
        <p className="closed-box">
          You have blocked this user.
          <button onClick={() => void tryChange((options) => client.configure(id, { blocked: false }, options))}>
            Unblock
          </button>
        </p>
      ) : id === "system" ? (
        <p className="closed-box">These messages have no sender to answer.</p>
      ) : (
        <Composer
          label={editing ? "Edit your message" : `Write to ${isGroup(id) ? "the group" : nameOf(id)}`}
          boxRef={box}
          text={editing?.text ?? draft}
          setText={editing ? (update) => setEditing((now) => now && { ...now, text: update(now.text) }) : setDraft}
          onSubmit={submit}
          onTyping={editing ? undefined : typing.notify}
          onEscape={() => compose()}
        >
          {quoted && (
            <div className="context">
              <p className="quote">
                <strong>
                  {editing ? (
                    "Editing"
                  ) : (
                    <>
                      Replying to <bdi>{quoted.from}</bdi>
                    </>
                  )}
                </strong>
                <bdi>{textOf(timeline.messages.find(({ cursor }) => cursor.seq === quoted.cursor.seq) ?? quoted)}</bdi>
              </p>
              <button type="button" className="round" aria-label="Cancel" onClick={() => compose()}>
                <Icon name="close" />
              </button>
            </div>
          )}
        </Composer>
      )}
    </section>
  );
}
