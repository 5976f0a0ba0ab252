// The two pages that `holdfast dev` serves. Their HTML, their CSS and the bundle of this script are in
// cmd/holdfast/internal/demo/static. They use only what the package exports.
//
// React sets text only as text, and the pages' Content-Security-Policy forbids every way that would parse it.

import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Messenger } from "./messenger/Messenger.js";
import { ResumePage } from "./resume/ResumePage.js";

const root = document.getElementById("root");
if (!root) throw new Error("the page has no root");
createRoot(root).render(
  <StrictMode>{location.pathname.endsWith("/resume") ? <ResumePage /> : <Messenger />}</StrictMode>,
);
