import type { Conversation, ConversationId, MessageRef } from "@holdfast-im/client";
import { useClient, useTimeline, useTyping } from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useRef, useState } from "react";
import { Composer, TypingLine } from "../chat/Composer.js";
import { Icon } from "../chat/Icon.js";
import { Thread } from "../chat/Thread.js";
import { isGroup, nameOf, reasonOf, textOf } from "../format.js";
import { useFocusRescue, useKept } from "../hooks.js";
import { type Change, useChange } from "./change.js";
import { ChatHeader } from "./ChatHeader.js";
import { Messages } from "./Messages.js";
import { useMembers, useRow } from "./queries.js";

/** The message that the box answers, or with `text` the one that it edits. `submitted` is the edit last sent. */
interface Target extends MessageRef {
  readonly text?: string;
  readonly submitted?: string;
}

interface ChatProps {
  user: string;
  id: ConversationId;
  listed: Conversation | undefined;
}

export function Chat({ user, id, listed }: ChatProps): ReactElement {
  const client = useClient();
  const timeline = useTimeline(id);
  const typing = useTyping(id);
  const row = useRow(id, listed);
  const { members, outside } = useMembers(id);

  const box = useRef<HTMLTextAreaElement>(null);
  const [draft, setDraft] = useKept(JSON.stringify(["draft", user, id]), "");
  const [target, setTarget] = useKept<Target | undefined>(JSON.stringify(["target", user, id]), undefined);
  const isTarget = (message: MessageRef) => message.from === target?.from && message.id === target.id;
  const quoted = timeline.messages.find(isTarget);
  const editing = target?.text !== undefined;
  // An edit whose answer was lost is over once it shows.
  if (editing && target.text === target.submitted && quoted?.content === target.text) setTarget(undefined);

  let closedBecause = id === "system" && "These messages have no sender to answer.";
  if (row?.blocked) closedBecause = "You have blocked this user.";
  if (outside) closedBecause = "You are not in this group, or it has been deleted.";

  // A phone's keyboard would cover the messages, so there the focus goes to the heading.
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    heading.current?.focus();
    if (matchMedia("(pointer: fine)").matches) box.current?.focus();
  }, []);
  useFocusRescue(closedBecause, closedBecause ? ".chat h2" : ".composer textarea");

  const [error, setError] = useState("");
  const change = useChange();
  const tryChange: Change = (call) => {
    setError("");
    return change(call).catch((cause: unknown) => setError(`That did not work: ${reasonOf(cause)}`));
  };
  const [unansweredEdits, setUnansweredEdits] = useState(0);
  const saving = unansweredEdits > 0 && target?.submitted !== undefined;
  function compose(next?: Target): void {
    if (!saving) setTarget(next); // Otherwise a refusal would have no box to give the text back to.
    box.current?.focus();
  }
  async function submit(content: string): Promise<void> {
    if (editing) {
      setTarget({ ...target, submitted: content });
      setUnansweredEdits((n) => n + 1);
      await change(async (options) => {
        const message = quoted ?? (await client.messages(id, { around: target, limit: 1, ...options })).messages[0];
        if (message) await client.edit(message, { content, extra: message.extra }, options);
      }).finally(() => setUnansweredEdits((n) => n - 1));
      setTarget((now) => (now?.submitted === content && isTarget(now) ? undefined : now));
    } else {
      await timeline.send({ content, replyTo: target });
      setTarget((now) => (now && isTarget(now) ? undefined : now));
    }
  }

  return (
    <section className="chat" aria-label={nameOf(id)}>
      <ChatHeader {...{ user, id, row, members, outside }} headingRef={heading} change={tryChange} />
      <Thread
        label="Messages"
        timeline={timeline}
        onSeen={timeline.markRead}
        toBox={(text) => {
          setDraft((typed) => [typed, text].filter(Boolean).join("\n"));
          // An open edit would hide the text, and an open reply would misdirect it.
          if (text) compose();
          else box.current?.focus();
        }}
      >
        <Messages
          {...{ user, row, members }}
          messages={timeline.messages}
          hasOlder={timeline.hasOlder}
          change={tryChange}
          compose={closedBecause ? undefined : ({ from, id }, text) => compose({ from, id, text })}
        />
      </Thread>
      <TypingLine users={typing.users} />
      {error && (
        <p className="hint error" role="alert">
          {error}
        </p>
      )}
      {closedBecause ? (
        <p className="closed-box" role="status">
          {closedBecause}
          {row?.blocked && (
            <button onClick={() => void tryChange((options) => client.configure(id, { blocked: false }, options))}>
              Unblock
            </button>
          )}
        </p>
      ) : (
        <Composer
          label={editing ? "Edit your message" : `Write to ${isGroup(id) ? "the group" : nameOf(id)}`}
          boxRef={box}
          text={target?.text ?? draft}
          setText={editing ? (update) => setTarget((now) => now && { ...now, text: update(now.text ?? "") }) : setDraft}
          onSubmit={submit}
          saves={editing}
          saving={saving}
          onTyping={editing ? undefined : typing.notify}
          onEscape={() => compose()}
        >
          {target && (
            <div className="context">
              <p className="quote">
                <strong>
                  {editing ? "Editing" : "Replying to "}
                  {!editing && <bdi>{target.from}</bdi>}
                </strong>
                <bdi>{quoted ? textOf(quoted) : "An earlier message"}</bdi>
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
