import { type ReactElement, type ReactNode, type RefObject, useState } from "react";
import { reasonOf } from "../format.js";
import { Icon } from "./Icon.js";

/** The text of a box, which outlasts a reload and a visit to another conversation. */
export function useDraft(key: string): [string, (change: (text: string) => string) => void] {
  const [text, setText] = useState(() => sessionStorage.getItem(key) ?? "");
  const update = (change: (text: string) => string) =>
    setText((earlier) => {
      sessionStorage.setItem(key, change(earlier).slice(0, 100_000));
      return change(earlier);
    });
  return [text, update];
}

interface ComposerProps {
  label: string;
  text: string;
  setText: (change: (text: string) => string) => void;
  /** Takes the text. If it rejects, the text is back in the box. */
  onSubmit: (text: string) => Promise<unknown>;
  onTyping?: (() => void) | undefined;
  onEscape?: () => void;
  boxRef?: RefObject<HTMLTextAreaElement | null>;
  /** Shown above the box. */
  children?: ReactNode;
}

/** The box to write in. Enter sends, and Shift+Enter begins a line. */
export function Composer({
  label,
  text,
  setText,
  onSubmit,
  onTyping,
  onEscape,
  boxRef,
  children,
}: ComposerProps): ReactElement {
  const [error, setError] = useState("");

  function submit(): void {
    if (text.trim() === "") return;
    setError("");
    setText(() => ""); // It is emptied at once, since the next keystroke may come before the message is saved.
    onSubmit(text).catch((cause: unknown) => {
      setText((typed) => text + typed);
      setError(`Not sent: ${reasonOf(cause)}`);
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
      {error && (
        <p className="error" role="alert">
          {error}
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
