import { CloseCode, ConnectionError, type Status } from "@holdfast-im/client";
import { useClient, useConnection } from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useState } from "react";
import { store } from "../server.js";
import { Icon } from "./Icon.js";

const LABELS: Record<Status["status"], string> = {
  idle: "Connecting…",
  connecting: "Connecting…",
  connected: "Connected",
  stalled: "Not delivering",
  disconnected: "Connecting…",
  suspended: "Offline",
  closed: "Disconnected",
};

const ENDINGS = new Map<number | undefined, string>([
  [CloseCode.Kicked, "The server has ended this connection, because the backend has kicked or banned the user."],
  [CloseCode.Replaced, "The server has ended this connection, because the user has too many newer ones."],
  [CloseCode.TokenRefused, "The server has refused this user. A name has 1 to 128 bytes, so switch to another."],
]);

/** How long connecting may take before the page says that something is wrong. */
const SLOW_MS = 2000;

export function ConnectionState(): ReactElement {
  const { status } = useConnection();
  return (
    <p className="state" data-status={status} role="status">
      {LABELS[status]}
    </p>
  );
}

/** The button that takes a client offline and back, or replaces one that has stopped. */
export function ConnectionButton({ name, restart }: { name?: string; restart: () => void }): ReactElement {
  const client = useClient();
  const { status } = useConnection();
  const [text, act] =
    status === "closed"
      ? ["Reconnect", restart]
      : status === "suspended"
        ? ["Go online", () => client.resume()]
        : ["Go offline", () => client.suspend()];
  return (
    <button
      className={text === "Go offline" ? "toggle" : "toggle primary"}
      aria-label={name && `${text}: ${name}`}
      onClick={act}
    >
      {text}
    </button>
  );
}

/** Says why nothing is being delivered, unless the visitor has asked for that. */
export function ConnectionNotice(): ReactElement | null {
  const status = useConnection();
  // This spans the attempts to reconnect, and a login that waits for the server's store.
  const trying = status.status === "connecting" || status.status === "disconnected";
  const [slow, setSlow] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setSlow(trying), trying ? SLOW_MS : 0);
    return () => clearTimeout(timer);
  }, [trying]);
  const waits = "What you send will wait here, even through a reload.";
  let text = trying && slow && `The server cannot be reached, or its store does not answer. ${waits}`;
  if (status.status === "stalled") text = `The server is connected, but its store does not answer. ${waits}`;
  if (status.status === "closed") {
    const { cause } = status.error;
    text =
      ENDINGS.get(cause instanceof ConnectionError ? cause.closeCode : undefined) ??
      `The client has stopped: ${status.error.message}`;
  }
  return text ? (
    <p className="notice" role="alert">
      {text}
    </p>
  ) : null;
}

/** Says what the server has lost, and how to keep it. It also notices a loss that was followed by a reload. */
export function LossNotice({ user }: { user: string }): ReactElement | null {
  const client = useClient();
  const [lost, setLost] = useState<"all" | "latest">();
  useEffect(
    () =>
      client.on("committed", (update) => {
        if (update.kind !== "begin" || update.cursor.stream !== `user:${user}`) return;
        const { epoch } = update.cursor;
        if ((sessionStorage.getItem(`epoch:${user}`) ?? epoch) !== epoch) setLost("all");
        else if (update.reason === "diverged") setLost("latest");
        sessionStorage.setItem(`epoch:${user}`, epoch);
      }),
    [client, user],
  );
  if (!lost) return null;
  return (
    <div className="notice" role="alert">
      {store === "memory" ? (
        <p>
          The server was restarted. It kept everything in memory, so the earlier messages and groups are gone. To keep
          them, give it a Redis: <code>make run ARGS='--redis redis://127.0.0.1:6379'</code>
        </p>
      ) : (
        <p>
          {lost === "all"
            ? "Redis has lost its data, so the earlier messages and groups are gone."
            : "Redis has gone back in time, so the latest messages are gone."}{" "}
          To keep them, run Redis with <code>--appendonly yes</code>, or give Holdfast an <code>--archive</code>.
        </p>
      )}
      <button className="round" aria-label="Dismiss" onClick={() => setLost(undefined)}>
        <Icon name="close" />
      </button>
    </div>
  );
}
