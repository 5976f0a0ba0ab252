package im.holdfast.client;

/**
 * The bounds of a {@link Machine}. The conformance cases lower them.
 *
 * @param rows known conversations of a list, and stale ones
 * @param batch conversations in one request
 * @param kept inputs that wait for a reply
 * @param messages in a timeline
 */
record Limits(int rows, int batch, int kept, int keptBytes, int messages, int messageBytes) {
  static final Limits DEFAULT = new Limits(1000, ConversationQuery.MAX_ROWS, 1000, 4 << 20, 5000, 16 << 20);
}
