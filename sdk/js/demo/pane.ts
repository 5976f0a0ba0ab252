import { Client, type State, type Stream, type Update } from "@holdfast-im/client";
import { find, render } from "./dom.js";

interface PaneOptions {
  id: string;
  title: string;
  url: string;
  user: string;
  /** The one stream that the pane shows. */
  stream: Stream;
  /** `replayed`: it happened while the client was away. */
  onUpdate: (update: Update, replayed: boolean) => void;
}

const LABELS: Record<State["status"], string> = {
  idle: "Connecting…",
  connecting: "Connecting…",
  connected: "Connected",
  disconnected: "Reconnecting…",
  suspended: "Offline",
  closed: "Closed. Reload the page",
};

/** A client of its own, in a frame that shows its state and its cursor and can take it offline. */
export class Pane {
  readonly element: HTMLElement;
  readonly client: Client;

  constructor({ id, title, url, user, stream, onUpdate }: PaneOptions) {
    const pane = find(render("pane", { h2: title, ".avatar": title.charAt(0), ".stream": stream }), ".pane");
    const toggle = find(pane, ".toggle");
    const cursor = find(pane, ".cursor");
    const state = find(pane, ".state");
    pane.id = id;
    pane.ariaLabel = title;

    // Only entries that arrive between a disconnect and the next `live` count as replayed, not those of the first load.
    let phase: "history" | "live" | "replay" = "history";
    const client = new Client({
      url,
      token: user, // `holdfast dev` takes the user's ID for a token.
      maxBackoff: 2000,
      onUpdate(update) {
        if (update.cursor.stream !== stream) return;
        cursor.textContent = `cursor #${update.cursor.seq}`;
        onUpdate(update, phase === "replay");
      },
    });
    client.on("stream", (event) => {
      if (event.stream === stream && event.status === "live") phase = "live";
    });

    const show = ({ status }: State) => {
      if (phase === "live" && status !== "connected") phase = "replay";
      const offline = status === "suspended";
      pane.dataset.status = status;
      state.textContent = LABELS[status];
      toggle.textContent = offline ? "Go online" : "Go offline";
      toggle.ariaLabel = `${toggle.textContent}: ${title}`;
      toggle.classList.toggle("primary", offline);
    };
    client.on("state", show);
    show(client.state);
    toggle.addEventListener("click", () => (client.state.status === "suspended" ? client.resume() : client.suspend()));
    client.connect().catch(() => undefined); // A failure shows in the pane's state.

    this.element = pane;
    this.client = client;
  }
}
