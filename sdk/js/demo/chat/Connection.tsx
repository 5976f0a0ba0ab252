import type { Status } from "@holdfast-im/client";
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
  const client = useClient();
  const status = useConnection();
  // Every attempt to reconnect passes through "connecting", during which the notice stays.
  const [unreachable, setUnreachable] = useState(false);
  useEffect(
    () =>
      client.on("state", (state) => {
        if (state.status !== "connecting") setUnreachable(state.status === "disconnected" && state.retryIn > 0);
      }),
    [client],
  );
  let text = unreachable && "The server cannot be reached. What you send will wait here, even through a reload.";
  if (status.status === "stalled")
    text = "The server is connected, but its store does not answer. What you send will wait here.";
  if (status.status === "closed") text = `The server has ended this connection (${status.error.message}).`;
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
