package im.holdfast.client;

/** Why a call or a connection has failed. A call that fails with other than {@link OutcomeUnknown} had no effect. */
public abstract sealed class HoldfastException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private HoldfastException(String message, Throwable cause) {
    super(cause == null ? message : message + ": " + describe(cause), cause);
  }

  private static String describe(Throwable cause) {
    return cause instanceof HoldfastException ? cause.getMessage() : cause.toString();
  }

  /** A command or a stream was refused: by the server, or by the client where it knows that the server would. */
  public static final class Refused extends HoldfastException {
    private static final long serialVersionUID = 1;
    private final Code code;

    Refused(Code code, String message) {
      super(code + ": " + message, null);
      this.code = code;
    }

    /** The kind of refusal. */
    public Code code() {
      return code;
    }

    /** The message without the code. */
    String detail() {
      return getMessage().substring((code + ": ").length());
    }
  }

  /** A command may or may not have taken effect. The cause says why the client cannot find out. */
  public static final class OutcomeUnknown extends HoldfastException {
    private static final long serialVersionUID = 1;

    OutcomeUnknown(Throwable cause) {
      super("outcome unknown", cause);
    }
  }

  /** A call needed a connection and there was none. The cause, if any, is the latest failure to connect. */
  public static final class NotConnected extends HoldfastException {
    private static final long serialVersionUID = 1;

    NotConnected(Throwable cause) {
      super("not connected", cause);
    }
  }

  /** A connection, or an attempt to make one, has ended. */
  public static final class ConnectionLost extends HoldfastException {
    private static final long serialVersionUID = 1;
    private final int closeCode;

    ConnectionLost(int closeCode, String message, Throwable cause) {
      super(message, cause);
      this.closeCode = closeCode;
    }

    /** The server's WebSocket close code; 1006 if the link broke, and 0 if no socket was open. */
    public int closeCode() {
      return closeCode;
    }
  }

  /** The client has stopped for good. */
  public static final class Closed extends HoldfastException {
    private static final long serialVersionUID = 1;
    private final Reason reason;

    /** Why a client stops. */
    public enum Reason {
      /** The application closed it. */
      REQUESTED,
      /** Close code 4001. */
      TOKEN_REFUSED,
      /** Close code 4003: kicked or banned. */
      KICKED,
      /** Close code 4004: another login took its place. */
      REPLACED,
      /** See the cause, such as a {@link PermanentException}. */
      FAILED
    }

    Closed(Reason reason, Throwable cause) {
      super("the client is closed (" + reason + ")", cause);
      this.reason = reason;
    }

    /** Why the client has stopped. */
    public Reason reason() {
      return reason;
    }
  }
}
