// The page that `holdfast dev` serves. Its HTML, its CSS and the bundle of this script are in
// cmd/holdfast/internal/demo/static.

import { Chat } from "./chat.js";
import { find } from "./dom.js";
import { Ticker } from "./ticker.js";

const { gateway = "", topic = "" } = document.body.dataset;
const alice = new Chat(gateway, "alice", "bob");
const bob = new Chat(gateway, "bob", "alice");
const ticker = new Ticker(gateway, topic);
find(document, "main").append(alice.pane.element, bob.pane.element, ticker.pane.element);

const caption = find(document, "#caption");
const tour = find(document, "#tour");
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Presses the buttons that a visitor would. */
async function showReplay(): Promise<void> {
  const away = [bob.pane, ticker.pane];
  bob.pane.element.scrollIntoView({ block: "nearest" }); // On a narrow screen it is below the fold.
  alice.pane.client.resume();
  for (const pane of away) pane.client.suspend();
  caption.textContent = "Bob and the price feed are offline. Alice keeps writing, and the price keeps moving…";
  for (const text of ["Bob, are you in a tunnel?", "The deploy is out.", "Nobody noticed."]) {
    await sleep(900);
    alice.say(text);
  }
  await sleep(1200);
  for (const pane of away) pane.client.resume();
  caption.textContent =
    "Back online, each resumes from its cursor. Follow the seqs through the replay, then try it yourself.";
}

tour.addEventListener("click", () => {
  if (tour.ariaDisabled) return;
  tour.ariaDisabled = "true"; // Unlike disabled, this keeps the keyboard's focus.
  void showReplay().finally(() => (tour.ariaDisabled = null));
});
