package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.util.Objects;
import java.util.UUID;

/**
 * A message to send. Encoded, it may have 64 KiB.
 *
 * @param content text; other bytes go in {@code extra}
 * @param type the application's own kind of message
 * @param id makes a repeat harmless: within the server's dedupe window, a message is stored once for each sender,
 *     address and ID
 */
public record Draft(StreamId to, String content, ByteString extra, int type, String id) {
  /** Throws {@link IllegalArgumentException} if the content or the ID is not valid. */
  public Draft {
    Objects.requireNonNull(to, "to");
    Objects.requireNonNull(extra, "extra");
    Text.checkUnicode("the content", content);
    Text.checkId("the message's ID", id);
  }

  /** A text message with a random ID. */
  public static Draft of(StreamId to, String content) {
    return new Draft(to, content, ByteString.EMPTY, 0, UUID.randomUUID().toString());
  }

  /** A copy with these bytes. */
  public Draft withExtra(ByteString extra) {
    return new Draft(to, content, extra, type, id);
  }

  /** A copy with this type. */
  public Draft withType(int type) {
    return new Draft(to, content, extra, type, id);
  }

  /** A copy with this ID. */
  public Draft withId(String id) {
    return new Draft(to, content, extra, type, id);
  }
}
