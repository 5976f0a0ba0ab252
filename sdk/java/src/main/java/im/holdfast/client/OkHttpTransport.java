package im.holdfast.client;

import java.net.URI;
import java.util.Map;
import java.util.Objects;
import okhttp3.OkHttpClient;

/**
 * Connects with OkHttp, as an Android application must. The application depends on OkHttp itself, in version 4.12 or
 * later. Any number of clients can share one transport, and it needs no closing.
 */
public final class OkHttpTransport extends Transport {
  private final OkHttpClient http;

  /** Uses OkHttp's defaults. */
  public OkHttpTransport() {
    this(new OkHttpClient());
  }

  /**
   * Uses the TLS settings, proxy, DNS and application interceptors of this client. Its timeouts, pings, redirects,
   * dispatcher and connection pool do not apply.
   */
  public OkHttpTransport(OkHttpClient http) {
    this.http = Objects.requireNonNull(http, "http");
  }

  @Override
  void check(URI url, Map<String, String> headers) {
    OkHttpConnection.request(url, headers);
  }

  @Override
  Connection newConnection(long generation, Threads threads, Connection.Events events) {
    return new OkHttpConnection(http, generation, threads, events);
  }
}
