import type { Update } from "@holdfast-im/client";
import { useClient } from "@holdfast-im/client/react";
import { type ReactElement, useEffect, useReducer, useRef } from "react";
import { preciseClock } from "../format.js";
import { post, topic } from "../server.js";
import { Pane, useProgress, wasReplayed } from "./Pane.js";

const TICK_MS = 500;
const MAX_POINTS = 60;
/** The chart's viewBox, and the room left above and below its line. */
const [WIDTH, HEIGHT, MARGIN] = [300, 100, 10];

/** A price from the snapshot has no seq. In `holdfast dev` anyone can publish anything, so a message may have no price. */
interface Tick {
  readonly cents: number | undefined;
  readonly seq?: bigint;
  readonly sentAt?: Date;
}

const money = (cents: number) => (cents / 100).toFixed(2);

/**
 * The topic's snapshot is the recent prices, and each message is one more. A message is a whole price and not a change,
 * so a truncated stream only makes the chart shorter.
 */
function apply(ticks: Tick[], update: Update): Tick[] {
  if (update.kind === "begin")
    return readSnapshot(update.snapshot)
      .slice(-MAX_POINTS)
      .map((cents) => ({ cents }));
  if (update.kind !== "message") return ticks;
  const { content, sentAt } = update.message;
  const cents = /^\d{1,9}$/.test(content) ? Number(content) : undefined;
  return [...ticks.slice(1 - MAX_POINTS), { cents, seq: update.cursor.seq, sentAt }];
}

function readSnapshot(data: Uint8Array | undefined): number[] {
  try {
    const state: unknown = JSON.parse(new TextDecoder().decode(data));
    return Array.isArray(state) ? state.filter((cents): cents is number => Number.isSafeInteger(cents)) : [];
  } catch {
    return []; // There is none, or it is not ours.
  }
}

/** Follows the topic, and keeps it moving: the server publishes only when asked, so that it is idle while no page is open. */
function useTicks(): Tick[] {
  const client = useClient();
  const [ticks, dispatch] = useReducer(apply, []);
  useEffect(() => {
    const tick = async () => {
      if (client.state.status !== "disconnected") await post("tick").catch(() => undefined);
    };
    const timer = setInterval(() => void tick(), TICK_MS);
    const unlisten = client.on("committed", (update) => update.cursor.stream === `topic:${topic}` && dispatch(update));
    // The first tick comes before the subscription, which then has a snapshot to start from.
    tick()
      .then(() => client.subscribe(topic, { recovery: "snapshot" }))
      .catch(() => undefined); // It fails only once the client has closed, which the pane shows.
    return () => {
      clearInterval(timer);
      unlisten();
    };
  }, [client]);
  return ticks;
}

/** A live topic, as a chart and a list of its latest entries. */
export function FeedPane({ restart }: { restart: () => void }): ReactElement {
  const progress = useProgress(`topic:${topic}`);
  const ticks = useTicks().map((tick) => ({ ...tick, replayed: wasReplayed(progress, tick.seq ?? -1n) }));
  const points = ticks.flatMap(({ cents, replayed }) => (cents === undefined ? [] : { cents, replayed }));
  const [first, last] = [points.at(0)?.cents ?? 0, points.at(-1)?.cents];

  const scroller = useRef<HTMLDivElement>(null);
  const replayedUpTo = progress.replays.at(-1)?.last;
  useEffect(() => {
    scroller.current?.scrollTo({ top: 0 });
  }, [replayedUpTo]);

  return (
    <Pane id="prices" title="Price feed" stream={`topic:${topic}`} {...{ progress, restart }}>
      <p className="price">
        <strong>{last === undefined ? "–" : money(last)}</strong>
        {last !== undefined && (
          <span className={last < first ? "down" : "up"}>
            {last < first ? "−" : "+"}
            {money(Math.abs(last - first))}
          </span>
        )}
      </p>
      <Chart points={points} />
      <div ref={scroller} className="ticks" tabIndex={0} role="group" aria-label="Latest prices">
        <ol>
          {[...ticks].reverse().map(
            ({ seq, sentAt, cents, replayed }) =>
              seq !== undefined && (
                <li key={seq}>
                  <span className="seq">#{String(seq)}</span>
                  <time>{preciseClock.format(sentAt)}</time>
                  {replayed && <span className="tag">replayed</span>}
                  <span className="value">{cents === undefined ? "not a price" : money(cents)}</span>
                </li>
              ),
          )}
        </ol>
        {ticks[0]?.seq !== undefined && ticks.length === MAX_POINTS && (
          <p className="hint">Only the latest {MAX_POINTS} are listed.</p>
        )}
      </div>
    </Pane>
  );
}

function Chart({ points }: { points: { cents: number; replayed: boolean }[] }): ReactElement {
  const prices = points.map(({ cents }) => cents);
  const low = Math.min(...prices);
  const scale = (HEIGHT - 2 * MARGIN) / Math.max(Math.max(...prices) - low, 1);
  const step = WIDTH / Math.max(prices.length - 1, 1);
  const xy = prices.map(
    (cents, i) => `${(i * step).toFixed(1)} ${(HEIGHT - MARGIN - (cents - low) * scale).toFixed(1)}`,
  );
  const trace = (pen: (i: number) => boolean) => xy.map((at, i) => (i > 0 && pen(i) ? "L" : "M") + at).join("");
  const line = trace(() => true);
  return (
    <svg
      className="chart"
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      preserveAspectRatio="none"
      role="img"
      aria-label="Recent prices"
    >
      <path className="area" d={line && `${line}V${HEIGHT}H0Z`} />
      <path className="all" d={line} />
      <path className="replay" d={trace((i) => points[i]?.replayed ?? false)} />
    </svg>
  );
}
