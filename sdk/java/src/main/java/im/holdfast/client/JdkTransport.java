package im.holdfast.client;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.util.Map;

/** The default transport. Only this class and {@link JdkConnection} need {@code java.net.http} in order to load. */
@NotOnAndroid
final class JdkTransport extends Transport {
  /** Java 17 cannot close an HttpClient, so all clients share one. */
  @NotOnAndroid
  private static final class Shared {
    static final HttpClient HTTP = HttpClient.newHttpClient();
  }

  private final HttpClient http;

  private JdkTransport(HttpClient http) {
    this.http = http;
  }

  static Transport of(HttpClient http) {
    return new JdkTransport(http);
  }

  static Transport shared() {
    return of(Shared.HTTP);
  }

  static void checkHeader(String name, String value) {
    HttpRequest.newBuilder().header(name, value);
  }

  @Override
  void check(URI url, Map<String, String> headers) {
    headers.forEach(JdkTransport::checkHeader);
  }

  @Override
  Connection newConnection(long generation, Threads threads, Connection.Events events) {
    return new JdkConnection(http, generation, threads, events);
  }
}
