package im.holdfast.client;

import im.holdfast.protocol.ConversationsCommand;
import java.util.Collection;
import java.util.List;

/** Says which conversations {@link Conversations#list} reads. It is immutable. */
public final class ConversationQuery {
  static final int MAX_ROWS = 200;
  private static final int MAX_EXCEPT = 1000;

  final ConversationsCommand command;

  ConversationQuery(ConversationsCommand.Builder command) {
    this.command = command.build();
  }

  /** The first page of the list. */
  public static ConversationQuery firstPage() {
    return new ConversationQuery(ConversationsCommand.newBuilder());
  }

  /** From 1 to 200 conversations, hidden or not. Those that the user does not have are left out. */
  public static ConversationQuery only(Collection<ConversationId> conversations) {
    if (conversations.isEmpty()) { // The server would answer with the first page.
      throw new IllegalArgumentException("the query names no conversation");
    }
    return new ConversationQuery(ConversationsCommand.newBuilder().addAllOnly(names(conversations, MAX_ROWS)));
  }

  /** A copy that asks for at most this many rows. The server gives 50 for 0, and never more than 200. */
  public ConversationQuery withLimit(int limit) {
    return new ConversationQuery(command.toBuilder().setLimit(ConversationWire.checkLimit(limit)));
  }

  /** A copy that leaves up to 1,000 conversations out of both the page and the total unread. */
  public ConversationQuery except(Collection<ConversationId> conversations) {
    return new ConversationQuery(command.toBuilder().clearExcept().addAllExcept(names(conversations, MAX_EXCEPT)));
  }

  /**
   * A copy that lists what a page otherwise leaves out: hidden conversations, and users who are muted or blocked but
   * have no message.
   */
  public ConversationQuery hidden() {
    return new ConversationQuery(command.toBuilder().setHidden(true));
  }

  private static List<String> names(Collection<ConversationId> conversations, int limit) {
    if (conversations.size() > limit) {
      throw new IllegalArgumentException(
          "the query names " + conversations.size() + " conversations; the limit is " + limit);
    }
    return conversations.stream().map(ConversationId::name).collect(Lists.immutable());
  }
}
