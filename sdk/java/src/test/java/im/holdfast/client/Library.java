package im.holdfast.client;

/** The WebSocket libraries, on each of which the tests with a socket run. */
enum Library {
  JDK, OKHTTP;

  private static final Transport ON_OKHTTP = new OkHttpTransport();

  Transport transport() {
    return this == JDK ? JdkTransport.shared() : ON_OKHTTP;
  }

  HoldfastClient.Builder builder(String url) {
    return this == JDK ? HoldfastClient.builder(url) : HoldfastClient.builder(url).transport(ON_OKHTTP);
  }
}
