package im.holdfast.client;

/** Thrown by a token source, a {@link Store} or an {@link UpdateHandler} to stop the client instead of retrying. */
public final class PermanentException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** A failure that no retry will cure. */
  public PermanentException(String message) {
    super(message);
  }

  /** A failure that no retry will cure, with its cause. */
  public PermanentException(String message, Throwable cause) {
    super(message, cause);
  }
}
