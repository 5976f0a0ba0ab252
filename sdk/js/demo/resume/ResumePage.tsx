import { HoldfastProvider } from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useState } from "react";
import { LossNotice } from "../chat/Connection.js";
import { reasonOf } from "../format.js";
import { gateway } from "../server.js";
import { PING_INTERVAL, type Session, useSession } from "../session.js";
import { ChatPane } from "./ChatPane.js";
import { FeedPane } from "./FeedPane.js";
import { runTour } from "./tour.js";

const INTRODUCTION =
  "Take Bob offline, write to him as Alice, then bring him back. What he missed arrives once, and in order.";

/** Two users and a live topic, each with a client of its own that can be taken offline. */
export function ResumePage(): ReactElement | undefined {
  const [alice, bob, feed] = [
    useSession("resume", "alice"),
    useSession("resume", "bob"),
    useSession("resume", "carol"),
  ];
  const [caption, setCaption] = useState(INTRODUCTION);
  const [touring, setTouring] = useState(false);
  // On a narrow screen Bob is below the fold, and a caption of another height moves him.
  useEffect(() => {
    if (caption === INTRODUCTION) return;
    for (const part of ["#bob", "#bob .thread"]) document.querySelector(part)?.scrollIntoView({ block: "nearest" });
  }, [caption]);
  if (!alice || !bob || !feed) return undefined;

  const tour = () => {
    if (touring) return;
    setTouring(true);
    runTour(alice.client, bob.client, feed.client, setCaption)
      .catch((cause: unknown) => setCaption(`The tour has stopped: ${reasonOf(cause)}.`))
      .finally(() => setTouring(false));
  };
  const provide = ({ client, outboxStore }: Session, children: ReactElement) => (
    <HoldfastProvider {...{ client, outboxStore }} pingInterval={PING_INTERVAL}>
      {children}
    </HoldfastProvider>
  );

  return (
    <div className="resume">
      <header className="masthead">
        <p className="brand">
          <img src="icon.svg" alt="" width="26" height="26" />
          Holdfast
          <a href=".">Back to the messenger</a>
        </p>
        <h1>Drop the connection. Lose nothing.</h1>
      </header>
      <section className="tour" aria-label="Tour">
        <p id="caption" role="status">
          {caption}
        </p>
        {/* Unlike disabled, aria-disabled keeps the keyboard's focus. */}
        <button className="primary" aria-disabled={touring} onClick={tour}>
          Show me
        </button>
      </section>
      <main>
        <HoldfastProvider client={alice.client}>
          <LossNotice user="alice" />
        </HoldfastProvider>
        <div className="panes">
          {provide(alice, <ChatPane user="alice" title="Alice" peer="bob" peerTitle="Bob" restart={alice.restart} />)}
          {provide(bob, <ChatPane user="bob" title="Bob" peer="alice" peerTitle="Alice" restart={bob.restart} />)}
          {provide(feed, <FeedPane restart={feed.restart} />)}
        </div>
      </main>
      <footer>
        <p>
          Three real clients, each on its own WebSocket to <code>{gateway}</code>
        </p>
        <p>
          <span className="seq">#12</span> is a message's seq: its place in that client's stream
        </p>
      </footer>
    </div>
  );
}
