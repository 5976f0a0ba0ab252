package im.holdfast.client;

import java.net.URI;
import java.util.Map;

/** The WebSocket library that a client uses. It is {@code java.net.http} unless an {@link OkHttpTransport} is set. */
public abstract class Transport {
  Transport() {}

  /** Throws {@link IllegalArgumentException} for what the library would refuse at every dial. */
  abstract void check(URI url, Map<String, String> headers);

  /** Makes a connection that has yet to dial. */
  abstract Connection newConnection(long generation, Threads threads, Connection.Events events);
}
