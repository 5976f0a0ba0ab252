import type { Message, Update } from "@holdfast-im/client";
import { clock, find, render } from "./dom.js";
import { Pane } from "./pane.js";

const MAX_SHOWN = 200;
const TYPING_MS = 2000;

const capitalize = (name: string) => name.charAt(0).toUpperCase() + name.slice(1);

/** One user's side of the conversation: their inbox, and a form. */
export class Chat {
  readonly pane: Pane;
  readonly #user: string;
  readonly #peer: string;
  readonly #log: HTMLElement;
  readonly #typing: HTMLElement;
  /** Our messages that the inbox has not shown yet, by ID. */
  readonly #unsent = new Map<string, HTMLElement>();

  constructor(url: string, user: string, peer: string) {
    const title = capitalize(user);
    const onUpdate = (update: Update, replayed: boolean) => this.#apply(update, replayed);
    this.pane = new Pane({ id: user, title, url, user, stream: `user:${user}`, onUpdate });
    this.#user = user;
    this.#peer = peer;

    const { element, client } = this.pane;
    element.append(render("chat"));
    this.#log = find(element, ".log");
    this.#log.ariaLabel = `${title}'s messages`;
    this.#typing = find(element, ".typing");

    const input = find(element, "input", HTMLInputElement);
    input.ariaLabel = input.placeholder = `Write to ${capitalize(peer)}`;
    find(element, "form").addEventListener("submit", (event) => {
      event.preventDefault();
      if (input.value.trim() !== "") this.say(input.value);
      input.value = "";
    });

    let typedAt = -Infinity;
    input.addEventListener("input", ({ timeStamp }) => {
      if (timeStamp - typedAt < TYPING_MS / 2) return;
      typedAt = timeStamp;
      client.sendEphemeral({ to: `user:${peer}`, content: "typing" }).catch(() => undefined); // It fails offline.
    });
    let timer: number | undefined;
    client.on("ephemeral", ({ from, content }) => {
      if (from !== peer || content !== "typing") return;
      this.#typing.textContent = `${capitalize(peer)} is typing…`;
      clearTimeout(timer);
      timer = window.setTimeout(() => (this.#typing.textContent = ""), TYPING_MS);
    });
  }

  /** Shows the text as unsent until it comes back in the inbox, which gives it its seq. */
  say(content: string): void {
    const id = crypto.getRandomValues(new BigUint64Array(2)).join("-");
    const item = find(render("message", { ".text": content, ".note": "waiting to be sent" }), "li");
    item.classList.add("own");
    this.#unsent.set(id, item);
    this.#add(".unsent", item);
    this.#log.scrollTop = 0; // The log is laid out in reverse, so 0 is its end.
    this.pane.client.send({ to: `user:${this.#peer}`, id, content }).catch((error: unknown) => {
      item.classList.add("failed");
      find(item, ".note").textContent = error instanceof Error ? error.message : "not sent";
      this.#add(".stored", item); // It keeps its text, and scrolls away with the rest.
    });
  }

  #apply(update: Update, replayed: boolean): void {
    if (update.kind === "begin" && (update.reason !== "fresh" || update.truncated)) {
      const notice = document.createElement("li");
      notice.className = "notice";
      notice.textContent =
        update.reason === "fresh"
          ? "Earlier messages have left the server's history."
          : `The server's history does not continue from here (${update.reason}).`;
      this.#add(".stored", notice);
    }
    if (update.kind !== "message") return;

    const { message, cursor } = update;
    const own = message.from === this.#user;
    if (own) {
      this.#unsent.get(message.id)?.remove();
      this.#unsent.delete(message.id);
    } else {
      this.#typing.textContent = "";
    }
    const missed = replayed && !own;
    const text = message.recalled ? "(recalled)" : message.editedAt ? `${message.content} (edited)` : message.content;
    const texts = { ".text": text, ".seq": `#${cursor.seq}`, ".note": this.#describe(message) };
    const item = find(render("message", { ...texts, ".tag": missed ? "replayed" : "" }), "li");
    item.classList.toggle("own", own);
    item.classList.toggle("replayed", missed);
    this.#add(".stored", item);
  }

  /** A message's time, and the other party unless that is the peer: an inbox holds messages with anyone. */
  #describe({ from, to, sentAt }: Message): string {
    const time = clock.format(sentAt);
    if (from === this.#user) return to === `user:${this.#peer}` ? time : `${time} · to ${to.slice("user:".length)}`;
    return from === this.#peer ? time : `${time} · from ${from}`;
  }

  #add(list: string, item: HTMLElement): void {
    const items = find(this.#log, list);
    items.append(item);
    if (items.childElementCount > MAX_SHOWN) items.firstElementChild?.remove();
  }
}
