import { useClient, useConnection, type TimelineResult } from "@holdfast-im/client/react";
import { type ReactElement, type ReactNode, useEffect, useLayoutEffect, useRef, useState } from "react";
import { count, textOf } from "../format.js";
import { Icon } from "./Icon.js";
import { Pending } from "./Pending.js";

/** How many of the messages that arrive together a screen reader reads out. */
const MAX_ANNOUNCED = 10;

const isAtEnd = (scroller: Element | null): boolean => (scroller?.scrollTop ?? 0) > -40;

interface ThreadProps {
  label: string;
  timeline: TimelineResult;
  toBox: (text: string) => void;
  /** Scrolls to the end whenever this changes. */
  showEndOn?: unknown;
  /** Called while the newest message is in view on a visible page, and again for each newer one. */
  onSeen?: () => unknown;
  /** The items for `timeline.messages`. */
  children: ReactNode;
}

/**
 * The scrolling part of a chat. It is laid out in reverse, so that it stays at its end until the reader moves it, and
 * keeps its place when older messages come.
 */
export function Thread({ label, timeline, toBox, showEndOn, onSeen, children }: ThreadProps): ReactElement {
  const { messages, pending, hasOlder, hasNewer, loading, error } = timeline;
  const me = useClient().userId;
  const connected = useConnection().status === "connected";
  const scroller = useRef<HTMLDivElement>(null);
  const [atEnd, setAtEnd] = useState(true);
  const showEnd = () => scroller.current?.scrollTo({ top: 0 });
  const lastPending = pending.at(-1)?.id;
  useEffect(() => {
    if (showEndOn !== undefined) showEnd();
  }, [showEndOn]);
  useEffect(() => {
    if (lastPending !== undefined) showEnd();
  }, [lastPending]);

  // A chat opens at its first unread message, if that is marked.
  useLayoutEffect(() => {
    if (!loading) scroller.current?.querySelector(".unread")?.scrollIntoView({ block: "nearest" });
  }, [loading]);

  const newestSeq = messages.at(-1)?.cursor.seq ?? 0n;
  const [openedAtSeq, setOpenedAtSeq] = useState<bigint>();
  if (!loading && (openedAtSeq === undefined || openedAtSeq > newestSeq)) setOpenedAtSeq(newestSeq);
  const arrived = messages.filter(({ cursor, from }) => cursor.seq > (openedAtSeq ?? newestSeq) && from !== me);
  const [seenSeq, setSeenSeq] = useState(newestSeq);
  if (atEnd && seenSeq !== newestSeq) setSeenSeq(newestSeq);
  const unseen = messages.filter(({ cursor, from }) => cursor.seq > seenSeq && from !== me).length;
  useEffect(() => {
    const report = () => {
      if (isAtEnd(scroller.current) && !hasNewer && newestSeq > 0n && !document.hidden) onSeen?.();
    };
    report();
    document.addEventListener("visibilitychange", report);
    return () => document.removeEventListener("visibilitychange", report);
  }, [atEnd, hasNewer, newestSeq, onSeen]);

  return (
    <div className="thread">
      <div
        ref={scroller}
        className="scroller"
        role="group"
        aria-label={label}
        tabIndex={0}
        onScroll={({ currentTarget }) => setAtEnd(isAtEnd(currentTarget))}
      >
        <div>
          {hasOlder && (
            <LoadWhenSeen key={messages[0]?.cursor.seq} load={timeline.loadOlder} text="Load older messages" />
          )}
          {error && <p className="hint error">The messages could not be loaded: {error.message}</p>}
          {error && messages.length === 0 && (
            <button className="load" onClick={timeline.reload}>
              Try again
            </button>
          )}
          {!error && messages.length + pending.length === 0 && (
            <p className="hint">
              {!loading
                ? "No messages yet. Say hello."
                : connected
                  ? "Loading…"
                  : "The messages will load once you are connected."}
            </p>
          )}
          <ol className="stored">{children}</ol>
          {hasNewer && <LoadWhenSeen key={`after ${newestSeq}`} load={timeline.loadNewer} text="Load newer messages" />}
          <ol className="unsent">
            {pending.map((message) => (
              <Pending key={message.id} message={message} toBox={toBox} />
            ))}
          </ol>
        </div>
      </div>
      {!atEnd && (
        <button className={unseen > 0 ? "jump primary" : "jump"} onClick={() => (scroller.current?.focus(), showEnd())}>
          <Icon name="down" />
          {unseen > 0 ? count(unseen, "new message") : "Latest"}
        </button>
      )}
      {/* The list is no live region, or a screen reader would read out every older page. */}
      <p className="visually-hidden" aria-live="polite">
        {arrived.slice(-MAX_ANNOUNCED).map((message) => (
          <span key={message.cursor.seq}>
            {message.from}: {textOf(message)}.{" "}
          </span>
        ))}
      </p>
    </div>
  );
}

/**
 * A button that is pressed by scrolling near it, as moving the focus to the item beside it does. It is no stop of Tab,
 * since it goes once it has been pressed. Give it a new key for each page.
 */
export function LoadWhenSeen({ load, text }: { load: () => Promise<void>; text: string }): ReactElement {
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    const options = { root: button.current?.closest(".scroller, .rows"), rootMargin: "150px" };
    const observer = new IntersectionObserver((entries) => void (entries.at(-1)?.isIntersecting && load()), options);
    if (button.current) observer.observe(button.current);
    return () => observer.disconnect();
  }, [load]);
  return (
    <button ref={button} className="load" tabIndex={-1} onClick={() => void load()}>
      {text}
    </button>
  );
}
