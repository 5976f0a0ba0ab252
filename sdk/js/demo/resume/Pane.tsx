import type { Stream, Update } from "@holdfast-im/client";
import { useClient, useConnection } from "@holdfast-im/client/react";
import { type ReactElement, type ReactNode, useEffect, useState } from "react";
import { Avatar } from "../chat/Avatar.js";
import { ConnectionButton, ConnectionNotice, ConnectionState } from "../chat/Connection.js";

/** How many replays a pane keeps marked. */
const MAX_REPLAYS = 100;

export interface Progress {
  readonly seq?: bigint;
  /** The seqs that came between a disconnect and the next `live`, oldest first. */
  readonly replays: readonly { readonly first: bigint; readonly last: bigint }[];
}

export const wasReplayed = ({ replays }: Progress, seq: bigint): boolean =>
  replays.some(({ first, last }) => first <= seq && seq <= last);

/** A stream's cursor, and which of its entries the client got by replay. */
export function useProgress(stream: Stream): Progress {
  const client = useClient();
  const [progress, setProgress] = useState<Progress>({ replays: [] });
  useEffect(() => {
    let phase: "loading" | "live" | "replay" = "loading";
    let first: bigint | undefined;
    let replays: Progress["replays"] = [];
    const committed = ({ kind, cursor: { seq } }: Update) => {
      if (kind === "begin") [replays, first] = [[], undefined];
      else if (phase === "replay")
        replays = [
          ...replays.slice(-MAX_REPLAYS, first === undefined ? undefined : -1),
          { first: (first ??= seq), last: seq },
        ];
      setProgress({ seq, replays });
    };
    const stops = [
      client.on("committed", (update) => update.cursor.stream === stream && committed(update)),
      client.on(
        "stream",
        (event) => event.stream === stream && event.status === "live" && ([phase, first] = ["live", undefined]),
      ),
      client.on("state", ({ status }) => phase === "live" && status !== "connected" && (phase = "replay")),
    ];
    return () => stops.forEach((stop) => stop());
  }, [client, stream]);
  return progress;
}

interface PaneProps {
  id: string;
  title: string;
  stream: Stream;
  progress: Progress;
  restart: () => void;
  children: ReactNode;
}

/** The frame around a client: its state, its cursor, and the button that takes it offline. */
export function Pane({ id, title, stream, progress: { seq, replays }, restart, children }: PaneProps): ReactElement {
  const { status } = useConnection();
  const replay = replays.at(-1);
  return (
    <section id={id} className="pane" data-status={status} aria-label={title}>
      <header>
        <Avatar name={id} square={stream.startsWith("topic:")} />
        <div className="who">
          <h2 className="name">{title}</h2>
          <ConnectionState />
        </div>
        <ConnectionButton name={title} restart={restart} />
      </header>
      <p className="position">
        <code>{stream}</code>
        <span role="status">
          {replay && (
            <span className="tag">
              replayed {replay.first < replay.last && `#${replay.first}–`}#{String(replay.last)}
            </span>
          )}
        </span>
        <code className="cursor">{seq !== undefined && `cursor #${seq}`}</code>
      </p>
      <ConnectionNotice />
      {status !== "closed" && children}
    </section>
  );
}
