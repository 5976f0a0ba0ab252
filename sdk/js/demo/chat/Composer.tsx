import { type ReactElement, type ReactNode, type RefObject, useState } from "react";
import { reasonOf } from "../format.js";
import { Icon } from "./Icon.js";

interface ComposerProps {
  label: string;
  text: string;
  setText: (change: (text: string) => string) => void;
  /** Takes the text. If it rejects, the text is in the box. */
  onSubmit: (text: string) => Promise<unknown>;
  /** `onSubmit` waits for the server, so the text stays in the box meanwhile. */
  saves?: boolean;
  /** It is doing so now, and the text cannot be changed. */
  saving?: boolean;
  onTyping?: (() => void) | undefined;
  onEscape?: () => void;
  boxRef?: RefObject<HTMLTextAreaElement | null>;
  /** Shown above the box. */
  children?: ReactNode;
}

/** The box to write in. Enter sends, and Shift+Enter begins a line. */
export function Composer(props: ComposerProps): ReactElement {
  const { label, text, setText, onSubmit, saves = false, saving = false, onTyping, onEscape, boxRef, children } = props;
  const [failure, setFailure] = useState<{ saves: boolean; error: string }>();
  if (failure && failure.saves !== saves) setFailure(undefined); // An edit has begun or ended.

  function submit(): void {
    if (saving || text.trim() === "") return;
    setFailure(undefined);
    if (!saves) setText(() => ""); // It is emptied at once, since the next keystroke may come before the message is saved.
    onSubmit(text).catch((cause: unknown) => {
      if (!saves) setText((typed) => text + typed);
      setFailure({ saves, error: `${saves ? "The edit is not confirmed" : "Not sent"}: ${reasonOf(cause)}` });
    });
  }

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        submit();
      }}
    >
      {children}
      {(saving || failure) && (
        <p className={failure ? "error" : "meta"} role="alert">
          {failure?.error ?? "Saving…"}
        </p>
      )}
      <textarea
        ref={boxRef}
        rows={1}
        dir="auto"
        enterKeyHint="send"
        aria-label={label}
        placeholder={label}
        value={text}
        readOnly={saving}
        onChange={({ target: { value } }) => {
          setText(() => value);
          if (value) onTyping?.();
        }}
        onKeyDown={(event) => {
          if (event.nativeEvent.isComposing) return; // The key belongs to an input method.
          if (event.key === "Escape") onEscape?.();
          if (event.key !== "Enter" || event.shiftKey) return;
          event.preventDefault();
          submit();
        }}
      />
      <button className="round primary" aria-label="Send">
        <Icon name="send" />
      </button>
    </form>
  );
}

export function TypingLine({ users }: { users: readonly string[] }): ReactElement {
  const who = users.length > 2 ? "Several people" : users.join(" and ");
  return (
    <p className="typing">
      {who && (
        <>
          <bdi>{who}</bdi> {users.length === 1 ? "is" : "are"} typing…
        </>
      )}
    </p>
  );
}
