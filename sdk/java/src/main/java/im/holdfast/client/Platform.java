package im.holdfast.client;

/** Says which parts of the JDK are there. Android has neither. */
final class Platform {
  static final boolean HAS_HTTP_CLIENT = has("java.net.http.HttpClient");
  static final boolean HAS_SYSTEM_LOGGER = has("java.lang.System$Logger");

  private Platform() {}

  private static boolean has(String className) {
    try {
      Class.forName(className, false, Platform.class.getClassLoader());
      return true;
    } catch (ClassNotFoundException e) {
      return false;
    }
  }
}
