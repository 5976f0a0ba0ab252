package im.holdfast.client;

import java.nio.charset.StandardCharsets;
import java.util.Objects;

/** The protocol's rules for strings. The errors do not repeat the string. */
final class Text {
  private static final int MAX_ID_BYTES = 128;

  private Text() {}

  static String checkId(String what, String id) {
    return checkName(what, id, MAX_ID_BYTES);
  }

  static String checkName(String what, String id, int maxBytes) {
    int size = checkUnicode(what, id).getBytes(StandardCharsets.UTF_8).length;
    if (size == 0) {
      throw new IllegalArgumentException(what + " is empty");
    }
    if (size > maxBytes) {
      throw new IllegalArgumentException(what + " has " + size + " bytes; the limit is " + maxBytes);
    }
    if (id.codePoints().anyMatch(Character::isISOControl)) {
      throw new IllegalArgumentException(what + " contains a control character");
    }
    return id;
  }

  /**
   * Orders strings as the server does, by their UTF-8 bytes. That is the order of their code points, whereas
   * {@link String#compareTo} puts U+1F600 before U+FF21.
   */
  static int compareUtf8(String a, String b) {
    for (int i = 0; i < a.length() && i < b.length(); i++) {
      if (a.charAt(i) != b.charAt(i)) {
        return Integer.compare(a.codePointAt(i), b.codePointAt(i));
      }
    }
    return Integer.compare(a.length(), b.length());
  }

  /** Refuses what the encoder would silently turn into a question mark. */
  static String checkUnicode(String what, String text) {
    if (Objects.requireNonNull(text, what).codePoints().anyMatch(c -> Character.getType(c) == Character.SURROGATE)) {
      throw new IllegalArgumentException(what + " contains half of a surrogate pair");
    }
    return text;
  }
}
