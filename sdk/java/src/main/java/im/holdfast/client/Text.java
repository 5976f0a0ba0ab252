package im.holdfast.client;

import java.nio.charset.StandardCharsets;
import java.util.Objects;

/** The protocol's rules for strings. The errors do not repeat the string. */
final class Text {
  private static final int MAX_ID_BYTES = 128;

  private Text() {}

  static String checkId(String what, String id) {
    int size = checkUnicode(what, id).getBytes(StandardCharsets.UTF_8).length;
    if (size == 0) {
      throw new IllegalArgumentException(what + " is empty");
    }
    if (size > MAX_ID_BYTES) {
      throw new IllegalArgumentException(what + " has " + size + " bytes; the limit is " + MAX_ID_BYTES);
    }
    if (id.codePoints().anyMatch(Character::isISOControl)) {
      throw new IllegalArgumentException(what + " contains a control character");
    }
    return id;
  }

  /** Refuses what the encoder would silently turn into a question mark. */
  static String checkUnicode(String what, String text) {
    if (Objects.requireNonNull(text, what).codePoints().anyMatch(c -> Character.getType(c) == Character.SURROGATE)) {
      throw new IllegalArgumentException(what + " contains half of a surrogate pair");
    }
    return text;
  }
}
