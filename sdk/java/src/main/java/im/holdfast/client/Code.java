package im.holdfast.client;

/** The gRPC status codes. Each one's ordinal is its number. */
public enum Code {
  OK, CANCELLED, UNKNOWN, INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND, ALREADY_EXISTS, PERMISSION_DENIED,
  RESOURCE_EXHAUSTED, FAILED_PRECONDITION, ABORTED, OUT_OF_RANGE, UNIMPLEMENTED, INTERNAL, UNAVAILABLE, DATA_LOSS,
  UNAUTHENTICATED;

  static Code of(int number) {
    return number >= 0 && number < values().length ? values()[number] : UNKNOWN;
  }

  boolean isRetryable() {
    return this == RESOURCE_EXHAUSTED || this == UNAVAILABLE;
  }
}
