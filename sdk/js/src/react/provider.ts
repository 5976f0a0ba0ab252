import { createContext, createElement, type ReactElement, type ReactNode, useContext, useEffect, useMemo } from "react";
import type { Client } from "../client.js";
import { memoryOutboxStore } from "../outbox/outbox.js";
import type { Outbox, OutboxSnapshot, OutboxStore } from "../outbox/types.js";
import { type Status, watchStatus } from "../status.js";
import { Resource, useResource } from "./resource.js";

interface Shared {
  readonly client: Client;
  readonly outbox: Resource<OutboxSnapshot, Outbox>;
  readonly status: Resource<Status>;
}

const Context = createContext<Shared | undefined>(undefined);
const IDLE: Status = Object.freeze({ status: "idle" });
export const NONE = Object.freeze([]);

export interface HoldfastProviderProps {
  /** The provider connects it, and never closes it. Keep it the same from one render to the next. */
  client: Client | Client<true>;
  /** Where unsent messages are kept; by default in memory. Keep it the same from one render to the next. */
  outboxStore?: OutboxStore | undefined;
  /** How often `useConnection` checks that the server answers, in milliseconds. The default is 20,000. */
  pingInterval?: number | undefined;
  children?: ReactNode;
}

/** Gives a client to the hooks below it, and keeps its outbox open. */
export function HoldfastProvider({
  outboxStore,
  pingInterval,
  children,
  ...props
}: HoldfastProviderProps): ReactElement {
  const client = props.client as Client; // The hooks read no update.
  const outbox = useMemo(() => {
    const store = outboxStore ?? memoryOutboxStore();
    return new Resource<OutboxSnapshot, Outbox>((signal) => client.openOutbox(store, { signal }));
  }, [client, outboxStore]);
  const status = useMemo(
    () => new Resource<Status>(() => watchStatus(client, { pingInterval })),
    [client, pingInterval],
  );
  useEffect(() => outbox.subscribe(() => undefined), [outbox]);
  useEffect(() => void client.connect().catch(() => undefined), [client]); // A failure shows in its state.
  const value = useMemo(() => ({ client, outbox, status }), [client, outbox, status]);
  return createElement(Context.Provider, { value }, children);
}

function useShared(): Shared {
  const shared = useContext(Context);
  if (!shared) throw new Error("Holdfast's hooks need a HoldfastProvider above them");
  return shared;
}

/** The provider's client, for calls such as `react`, `edit` and `configure`. */
export function useClient(): Client {
  return useShared().client;
}

/** The state of the connection. It is `stalled` while the gateway is connected and nothing behind it answers. */
export function useConnection(): Status {
  return useResource(useShared().status).snapshot ?? IDLE;
}

export interface OutboxResult extends OutboxSnapshot, Pick<Outbox, "send" | "retry" | "discard"> {
  /** Why the outbox's store could not be opened. The functions then try it again, and fail in the same way. */
  readonly error: Error | undefined;
}

/** The outbox's messages, of all conversations. */
export function useOutbox(): OutboxResult {
  const { outbox } = useShared();
  const { snapshot, error } = useResource(outbox);
  const calls = useMemo((): Pick<Outbox, "send" | "retry" | "discard"> => {
    const call = <T>(run: (opened: Outbox) => Promise<T>) => (outbox.reopen(), outbox.use(run));
    return {
      send: (draft) => call((opened) => opened.send(draft)),
      retry: (id) => call((opened) => opened.retry(id)),
      discard: (id) => call((opened) => opened.discard(id)),
    };
  }, [outbox]);
  return useMemo(() => ({ messages: snapshot?.messages ?? NONE, error, ...calls }), [snapshot, error, calls]);
}
