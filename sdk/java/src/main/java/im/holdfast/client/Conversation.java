package im.holdfast.client;

import java.time.Instant;
import java.util.Objects;
import java.util.Optional;

/** A row of the user's conversation list. It is immutable. Seqs are those of its messages' cursors. */
public final class Conversation {
  private final ConversationId id;
  private final ChatMessage last; // null if there is none
  private final im.holdfast.protocol.Conversation row;

  /** Takes the ID and the last message as given, and the rest from the row. */
  Conversation(ConversationId id, ChatMessage last, im.holdfast.protocol.Conversation row) {
    this.id = id;
    this.last = last;
    // How far a row reaches is left out, so that two rows that look the same are equal.
    this.row = row.toBuilder().clearLast().clearAsOf().clearInboxAsOf().clearUnreadAfter().build();
  }

  /** The conversation's name. */
  public ConversationId id() {
    return id;
  }

  /** The newest message, which may be a recalled one. It is absent if there is none, or if it has expired. */
  public Optional<ChatMessage> last() {
    return Optional.ofNullable(last);
  }

  /** The seq of the newest message, even if that has expired. 0: there is none. */
  public long lastSeq() {
    return row.getLastSeq();
  }

  /** When the newest message was sent. In a group without one, when the user joined. */
  public Instant activeAt() {
    return Instant.ofEpochMilli(row.getActiveAt());
  }

  /** How many messages from others the user has yet to read, without the recalled. */
  public int unread() {
    return row.getUnread();
  }

  /** How far the user has read, on any device. */
  public long readSeq() {
    return row.getReadSeq();
  }

  /** In a direct conversation, the seq of the newest of the user's messages that the peer has read. */
  public long peerReadSeq() {
    return row.getPeerReadSeq();
  }

  /** Whether the conversation is left out of the total unread. */
  public boolean muted() {
    return row.getMuted();
  }

  /** Whether the conversation sorts before those that are not pinned. */
  public boolean pinned() {
    return row.getPinned();
  }

  /** Whether the conversation is left out of the list until its next message. */
  public boolean hidden() {
    return row.getHidden();
  }

  /** Whether the user has blocked the peer. */
  public boolean blocked() {
    return row.getBlocked();
  }

  @Override
  public boolean equals(Object other) {
    return this == other
        || other instanceof Conversation that && row.equals(that.row) && Objects.equals(last, that.last);
  }

  @Override
  public int hashCode() {
    return Objects.hash(row, last);
  }

  @Override
  public String toString() {
    return "Conversation[" + id + ", unread=" + unread() + ", readSeq=" + readSeq() + ", peerReadSeq=" + peerReadSeq()
        + (muted() ? ", muted" : "") + (pinned() ? ", pinned" : "") + (hidden() ? ", hidden" : "")
        + (blocked() ? ", blocked" : "") + ", last=" + last + "]";
  }
}
