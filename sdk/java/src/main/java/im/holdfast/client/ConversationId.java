package im.holdfast.client;

import java.util.Objects;

/**
 * Names one of the user's conversations.
 *
 * @param name {@code user:PEER}, {@code group:ID} or {@code system}
 */
public record ConversationId(String name) {
  private static final String SYSTEM_NAME = "system";

  /** The direct messages that have no sender. */
  public static final ConversationId SYSTEM = new ConversationId(SYSTEM_NAME);

  /** Throws {@link IllegalArgumentException} if the name is not valid. */
  public ConversationId {
    if (Objects.requireNonNull(name, "name").startsWith("user:") || name.startsWith("group:")) {
      Text.checkId("the conversation's ID", name.substring(name.indexOf(':') + 1));
    } else if (!name.equals(SYSTEM_NAME)) {
      throw new IllegalArgumentException("a conversation's name must be system, or start with user: or group:");
    }
  }

  /** The direct conversation with a user. */
  public static ConversationId user(String peer) {
    return new ConversationId(StreamId.user(peer).toString());
  }

  /** A group's conversation. */
  public static ConversationId group(String id) {
    return new ConversationId(StreamId.group(id).toString());
  }

  /** Whether this is a group's conversation. */
  public boolean isGroup() {
    return name.startsWith("group:");
  }

  /** Where to send a message of this conversation. For {@link #SYSTEM} it throws {@link IllegalStateException}. */
  public StreamId address() {
    if (name.equals(SYSTEM_NAME)) {
      throw new IllegalStateException("the system conversation has nobody to write to");
    }
    return StreamId.parse(name);
  }

  @Override
  public String toString() {
    return name;
  }
}
