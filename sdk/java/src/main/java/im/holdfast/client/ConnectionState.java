package im.holdfast.client;

import java.time.Duration;

/** Connecting is followed by Connected or Disconnected, and any state by Closed. */
public sealed interface ConnectionState {
  /** An attempt to connect is under way. */
  record Connecting() implements ConnectionState {}

  /** The client has logged in, and the server knows it as this user. */
  record Connected(String userId) implements ConnectionState {}

  /** The connection or the attempt has failed, and the client will try again. */
  record Disconnected(HoldfastException.ConnectionLost cause, Duration retryIn) implements ConnectionState {}

  /** The client has stopped for good. No callback follows this one. */
  record Closed(HoldfastException.Closed cause) implements ConnectionState {}
}
