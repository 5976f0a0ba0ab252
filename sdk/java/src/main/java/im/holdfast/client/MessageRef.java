package im.holdfast.client;

/**
 * Names a message within its conversation. Unlike a cursor, it is the same for both users of a direct one.
 *
 * @param from the sender's user ID, or empty for a message without a sender
 * @param id the ID of the sender's {@link Draft}
 */
public record MessageRef(String from, String id) {
  /** Throws {@link IllegalArgumentException} if an ID is not valid. */
  public MessageRef {
    if (!from.isEmpty()) {
      Text.checkId("the sender's ID", from);
    }
    Text.checkId("the message's ID", id);
  }
}
