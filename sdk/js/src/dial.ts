import type { Socket } from "./types.js";

/** A browser joins fragments itself and takes no limit, so there the limit is checked on whole messages. */
export const dial: (url: string, maxMessageBytes: number) => Socket = (url) => new WebSocket(url);
