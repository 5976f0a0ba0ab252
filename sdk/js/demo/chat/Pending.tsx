import { type OutboxMessage, OutcomeUnknownError } from "@holdfast-im/client";
import { useConnection, useOutbox } from "@holdfast-im/client/react";
import { type ReactElement, useState } from "react";
import { reasonOf } from "../format.js";
import { Icon } from "./Icon.js";

interface PendingProps {
  message: OutboxMessage;
  /** Puts a text in the box, and the focus with it. It is empty if only the focus should move. */
  toBox: (text: string) => void;
}

/** A message in the outbox. It looks like neither a sent nor a received one. */
export function Pending({ message: { id, content, status, error }, toBox }: PendingProps): ReactElement {
  const { retry, discard } = useOutbox();
  const connection = useConnection().status;
  const [problem, setProblem] = useState("");
  const after = (action: Promise<void>, text = "") =>
    void action.then(
      () => toBox(text),
      (cause: unknown) => setProblem(reasonOf(cause)),
    );
  return (
    <li className="message own pending" data-status={status}>
      <div className="bubble">
        <p className="text" dir="auto">
          {content}
        </p>
      </div>
      {status === "failed" ? (
        <>
          <p className="meta" role="alert">
            <Icon name="warning" />
            <span>
              {error instanceof OutcomeUnknownError ? "Perhaps not sent" : "Not sent"}:{" "}
              {problem || reasonOf(error instanceof OutcomeUnknownError ? error.cause : error)}
            </span>
          </p>
          <p className="actions">
            <button onClick={() => after(retry(id))}>Retry</button>
            <button onClick={() => after(discard(id), content)}>Edit</button>
            <button onClick={() => after(discard(id))}>Discard</button>
          </p>
        </>
      ) : (
        <p className="meta">
          <Icon name={status === "sent" ? "check" : "clock"} />
          {status === "sent" ? "Sent" : connection === "connected" ? "Sending…" : "Waiting to be sent"}
        </p>
      )}
    </li>
  );
}
