// What tabs and their hub say on a BroadcastChannel. Each tab is named by the ID of its TabSocket.
// Tabs that run different versions of a page can meet here, so change the meaning of nothing.

export type ToHub =
  | { readonly kind: "join" | "ping"; readonly tab: string }
  | { readonly kind: "send"; readonly tab: string; readonly data: Uint8Array<ArrayBuffer> };

/** What a hub says to some tabs. `alive` answers each of their messages, and `open` says that the real socket is. */
export type Notice =
  | { readonly kind: "alive" | "open" }
  | { readonly kind: "frame"; readonly data: Uint8Array }
  | { readonly kind: "refused"; readonly reason: string }
  | { readonly kind: "close"; readonly code: number; readonly reason: string };

/** A hub is named by the tab that runs it. `started` is for all tabs, and ends any earlier hub. */
export type FromHub = { readonly hub: string } & (
  { readonly kind: "started" } | (Notice & { readonly tabs: string[] })
);

/** The lock that a tab holds while its socket is open. Being granted it shows that the tab has gone, even by a crash. */
export const tabLock = (name: string, tab: string): string => `${name}:${tab}`;
