package im.holdfast.client;

import java.util.Optional;

/**
 * What an entry of the inbox or a group means for a conversation. It is for an application that keeps conversations
 * itself, by {@link HoldfastClient.Builder#onEvent} or an {@link EventStore}; a {@link ConversationList} or a
 * {@link Timeline} needs none. The type is not sealed: pass over a kind that you do not know.
 */
public interface Event {
  /** The conversation concerned. */
  ConversationId conversation();

  /** A message has arrived, with all that {@link Message} leaves out. In a replay it may be amended already. */
  record Posted(ConversationId conversation, ChatMessage message) implements Event {}

  /**
   * The user has read further, on this device or another. Ignore one that is not above the known read seq.
   *
   * @param unread the count that the mark leaves
   * @param asOf the position in the conversation's stream at which that count holds
   */
  record Marked(ConversationId conversation, long readSeq, int unread, Cursor asOf) implements Event {}

  /** The peer of a direct conversation has read the user's messages up to this seq. */
  record Receipt(ConversationId conversation, long peerReadSeq) implements Event {}

  /**
   * The message with this seq has been edited, recalled or reacted to.
   *
   * @param revision the one that this change made
   * @param recall whether this change is the recall, which a message has at most one of
   * @param message as it stands now, with 0 for its cursor's tag; if absent, {@link Conversations#messages} reads it
   */
  record Amended(ConversationId conversation, long seq, long revision, boolean recall, Optional<ChatMessage> message)
      implements Event {
    /** The revision that the message is known to have reached. */
    long latestRevision() {
      return Math.max(revision, message.map(ChatMessage::revision).orElse(0L));
    }
  }

  /**
   * The user's settings have changed, and these are all of them.
   *
   * @param hiddenAt if present, the conversation is hidden while it has no message after this cursor
   */
  record Configured(
      ConversationId conversation, boolean muted, boolean pinned, Optional<Cursor> hiddenAt, boolean blocked)
      implements Event {}

  /** The user may now read the group's messages from before they joined. */
  record HistoryShown(ConversationId conversation) implements Event {}
}
