package im.holdfast.client;

import java.util.logging.Logger;

/** The levels of the client's log. It goes to {@code System.Logger}, or on Android to java.util.logging, and logcat. */
enum Log {
  INFO, WARNING, ERROR;

  private static final String NAME = "im.holdfast.client";

  @NotOnAndroid
  private static final class ToSystemLogger {
    static final System.Logger LOGGER = System.getLogger(NAME);

    static void log(Log level, String message, Throwable cause) {
      LOGGER.log(System.Logger.Level.valueOf(level.name()), message, cause);
    }
  }

  /** A class of its own, since a JVM may lack the module java.logging. */
  private static final class ToJavaLogging {
    static final Logger LOGGER = Logger.getLogger(NAME);

    static void log(Log level, String message, Throwable cause) {
      LOGGER.log(java.util.logging.Level.parse(level == ERROR ? "SEVERE" : level.name()), message, cause);
    }
  }

  /** The cause may be null. */
  void log(String message, Throwable cause) {
    if (Platform.HAS_SYSTEM_LOGGER) {
      ToSystemLogger.log(this, message, cause);
    } else {
      ToJavaLogging.log(this, message, cause);
    }
  }
}
