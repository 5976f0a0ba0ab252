/**
 * Lets a user's tabs share one connection.
 *
 * Each tab runs a whole client, with its own cursors, on a `TabSocket`. One tab at a time also runs the `Hub`, which has
 * the real socket, and whose `Multiplexer` makes that look like a connection of its own to each. When that tab goes, the
 * others see a dropped connection and resume, so they need nothing new to lose nothing.
 *
 * @packageDocumentation
 */

import { dial } from "#dial";
import type { Socket } from "../types.js";
import { TabSocket } from "./socket.js";

/**
 * Returns a value for the client's option `dial`. The clients of one origin that use the same `name` and URL share a
 * connection, so the name must be different for each user. Where there are no Web Locks, as on a page without TLS that
 * is not from localhost, each client has a connection of its own.
 */
export function sharedDial(name: string): (url: string, maxMessageBytes: number) => Socket {
  const client = { refused: false };
  return (url, maxMessageBytes) => {
    const dialServer = () => dial(url, maxMessageBytes);
    const { navigator } = globalThis as { navigator?: Partial<Navigator> };
    return navigator?.locks
      ? new TabSocket(`holdfast:${JSON.stringify([name, url])}`, dialServer, client)
      : dialServer();
  };
}
