package im.holdfast.client;

import java.time.Instant;
import java.util.Optional;

/**
 * A message that an {@link Outbox} lists.
 *
 * @param replyTo the message that it answers
 * @param createdAt when it was added
 * @param cursor where it was stored, once it is sent
 * @param error why it has failed: a {@link HoldfastException.Refused}, a {@link HoldfastException.OutcomeUnknown}, or
 *     the failure of the store
 */
public record OutboxMessage(Draft draft, Optional<MessageRef> replyTo, Instant createdAt, State state,
    Optional<Cursor> cursor, Optional<Throwable> error) {
  /** How far a message has come. */
  public enum State {
    /** It waits for its turn or a connection, or is on its way. */
    SENDING,
    /** The server has acknowledged it. It stays listed until its own copy has been committed or cannot come. */
    SENT,
    /** It stays in the store until it is retried or discarded. */
    FAILED
  }

  /** The ID of its draft. */
  public String id() {
    return draft.id();
  }
}
