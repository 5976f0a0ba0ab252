import WebSocket from "ws";
import type { Socket } from "./types.js";

/** Node 20 has no WebSocket, and that of later versions can neither abort a connection nor limit a message. */
export function dial(url: string, maxMessageBytes: number): Socket {
  return new WebSocket(url, { maxPayload: maxMessageBytes, perMessageDeflate: false });
}
