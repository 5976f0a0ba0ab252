import { OutcomeUnknownError } from "@holdfast-im/client";
import { useConnection } from "@holdfast-im/client/react";

/** Makes a change at the server now. Unlike a message, it is not kept for later, so it fails if that takes long. */
export type Change = (call: (options: { signal: AbortSignal }) => Promise<void>) => Promise<void>;

export function useChange(): Change {
  const connected = useConnection().status === "connected";
  return async (call) => {
    if (!connected) throw new Error("this needs a working connection");
    await call({ signal: AbortSignal.timeout(10_000) }).catch((cause: unknown) => {
      if (!(cause instanceof OutcomeUnknownError)) throw cause;
      throw new Error("the server has not answered, and may or may not make the change", { cause });
    });
  };
}
