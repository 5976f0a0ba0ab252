package im.holdfast.client;

import im.holdfast.protocol.MessagesCommand;

/** Says which of a conversation's messages {@link Conversations#messages} reads. It is immutable. */
public final class MessageQuery {
  static final int MAX_MESSAGES = 500;

  final MessagesCommand command;

  private MessageQuery(MessagesCommand.Builder command) {
    this.command = command.build();
  }

  /** The newest messages. */
  public static MessageQuery newest() {
    return new MessageQuery(MessagesCommand.newBuilder());
  }

  /** The messages just below a seq, which must not be 0. */
  public static MessageQuery before(long seq) {
    if (seq <= 0) { // For 0 the server would answer with the newest.
      throw new IllegalArgumentException("the seq must be positive");
    }
    return new MessageQuery(MessagesCommand.newBuilder().setBeforeSeq(seq));
  }

  /** The messages just above a seq. With 0, the oldest. */
  public static MessageQuery after(long seq) {
    if (seq < 0) {
      throw new IllegalArgumentException("the seq may not be negative");
    }
    return new MessageQuery(MessagesCommand.newBuilder().setAfterSeq(seq));
  }

  /** A message and those on both sides of it. The call fails with NOT_FOUND if history does not have it. */
  public static MessageQuery around(MessageRef message) {
    return new MessageQuery(MessagesCommand.newBuilder().setAround(ConversationWire.encode(message)));
  }

  /** A copy that asks for at most this many messages. The server gives 50 for 0, and never more than 500. */
  public MessageQuery withLimit(int limit) {
    return new MessageQuery(command.toBuilder().setLimit(ConversationWire.checkLimit(limit)));
  }
}
