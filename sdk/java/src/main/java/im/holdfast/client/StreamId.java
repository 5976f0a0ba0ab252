package im.holdfast.client;

import java.util.Locale;
import java.util.Objects;

/**
 * Names a user's inbox, a group or a topic. It is also the address of a message.
 *
 * @param id 1 to 128 bytes of UTF-8 without control characters, compared exactly
 */
public record StreamId(Kind kind, String id) {
  /** The kinds of stream. */
  public enum Kind {
    USER, GROUP, TOPIC;

    private final String prefix = name().toLowerCase(Locale.ROOT) + ":";
  }

  /** Throws {@link IllegalArgumentException} if the ID is not valid. */
  public StreamId {
    Objects.requireNonNull(kind, "kind");
    Text.checkId("the stream's ID", id);
  }

  /** A user's inbox, which holds the direct messages to and from that user. */
  public static StreamId user(String id) {
    return new StreamId(Kind.USER, id);
  }

  /** A group's stream. */
  public static StreamId group(String id) {
    return new StreamId(Kind.GROUP, id);
  }

  /** A topic's stream. */
  public static StreamId topic(String id) {
    return new StreamId(Kind.TOPIC, id);
  }

  /** The reverse of {@link #toString}. */
  public static StreamId parse(String name) {
    for (Kind kind : Kind.values()) {
      if (name.startsWith(kind.prefix)) {
        return new StreamId(kind, name.substring(kind.prefix.length()));
      }
    }
    throw new IllegalArgumentException("a stream's name must start with user:, group: or topic:");
  }

  /** The protocol's name for the stream, such as {@code user:alice}. */
  @Override
  public String toString() {
    return kind.prefix + id;
  }
}
