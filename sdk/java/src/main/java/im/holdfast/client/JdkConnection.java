package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.net.http.HttpClient;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;

/**
 * A connection on {@code java.net.http}, which reads nothing until it is asked to.
 *
 * <p>The JDK calls the listener's methods on threads of its own, one at a time; they only join parts and post to the
 * loop, which calls everything else.
 */
@NotOnAndroid
final class JdkConnection extends Connection implements WebSocket.Listener {
  private static final Duration PROBE_DELAY = Duration.ofMillis(200);
  private static final int PROBES = 5;

  private final HttpClient http;
  private final Queue<ByteString> unsent = new ArrayDeque<>(); // the first is being written
  private WebSocket socket;
  private boolean probing;
  private int probes;
  private long heardAtResume;

  private ByteString parts = ByteString.EMPTY; // the message so far; only the listener uses it

  JdkConnection(HttpClient http, long generation, Threads threads, Events events) {
    super(generation, threads, events);
    this.http = http;
  }

  @Override
  void dial(Settings settings) {
    WebSocket.Builder builder = http.newWebSocketBuilder().connectTimeout(settings.timeout());
    settings.headers().forEach(builder::header);
    builder.buildAsync(settings.url(), this).whenComplete((opened, e) -> {
      if (e != null) {
        threads.post(() -> end("cannot connect", unwrap(e)));
      }
    });
  }

  @Override
  boolean isWriting() {
    return !unsent.isEmpty();
  }

  /** Requests the next message, or part of one. */
  @Override
  void requestNext() {
    heardAtResume = heard();
    probes = 0;
    socket.request(1);
    if (!probing) {
      probing = true;
      threads.after(PROBE_DELAY, this::probe);
    }
  }

  @Override
  void requestAll() {
    socket.request(Long.MAX_VALUE);
  }

  /**
   * Pings to detect a closed socket, because the JDK never reports an end of the TCP stream that comes while nothing is
   * requested. When silence follows an arrival, it pings at growing intervals: a live server answers, and on a closed
   * socket the second write fails.
   */
  private void probe() {
    probing = isActive() && heard() == heardAtResume && probes <= PROBES;
    if (!probing) {
      return;
    }
    // The first round only makes sure that the silence has lasted.
    CompletableFuture<?> ping =
        probes == 0 ? CompletableFuture.completedFuture(null) : socket.sendPing(ByteBuffer.allocate(0));
    Duration delay = PROBE_DELAY.multipliedBy(1L << Math.max(0, probes++ - 1));
    afterWrite(ping, () -> threads.after(delay, this::probe));
  }

  /** Queues a message, as the JDK allows only one send to be outstanding. */
  @Override
  void write(ByteString message) {
    unsent.add(message);
    if (unsent.size() == 1) {
      writeFirst();
    }
  }

  private void writeFirst() {
    if (!unsent.isEmpty() && isActive()) {
      afterWrite(socket.sendBinary(unsent.peek().asReadOnlyByteBuffer(), true), () -> {
        unsent.remove();
        writeFirst();
      });
    }
  }

  private void afterWrite(CompletableFuture<?> write, Runnable next) {
    write.whenComplete((ignored, e) ->
        threads.post(e == null ? next : () -> drain(CLOSE_FRAME_WAIT, "cannot write to the server", unwrap(e))));
  }

  @Override
  void sendClose() {
    socket.sendClose(Connection.NORMAL_CLOSURE, "");
  }

  /** A dial cannot be cancelled, so its socket is aborted when it opens. */
  @Override
  void abort() {
    if (socket != null) {
      socket.abort();
    }
  }

  @Override
  public void onOpen(WebSocket opened) {
    threads.post(() -> {
      socket = opened;
      noteOpened();
    });
  }

  @Override
  public CompletionStage<?> onBinary(WebSocket from, ByteBuffer part, boolean last) {
    noteHeard();
    if (part.remaining() > limit() - parts.size()) {
      threads.post(() -> end(tooLarge(), null));
      return null;
    }
    parts = parts.concat(ByteString.copyFrom(part));
    if (!last) {
      threads.post(this::resume);
      return null;
    }
    ByteString message = parts;
    parts = ByteString.EMPTY;
    threads.post(() -> deliver(message));
    return null;
  }

  @Override
  public CompletionStage<?> onText(WebSocket from, CharSequence part, boolean last) {
    threads.post(() -> end(TEXT_MESSAGE, null));
    return null;
  }

  @Override
  public CompletionStage<?> onPing(WebSocket from, ByteBuffer data) {
    noteHeard();
    threads.post(this::resume); // The JDK has answered it.
    return null;
  }

  @Override
  public CompletionStage<?> onPong(WebSocket from, ByteBuffer data) {
    noteHeard();
    from.request(1); // Calling resume would restart the probes, and each pong would bring on another ping.
    return null;
  }

  @Override
  public CompletionStage<?> onClose(WebSocket from, int code, String reason) {
    threads.post(() -> endWithCode(code, reason));
    return null;
  }

  @Override
  public void onError(WebSocket from, Throwable error) {
    threads.post(() -> end("the connection broke", error));
  }

  private static Throwable unwrap(Throwable e) {
    return e instanceof CompletionException && e.getCause() != null ? e.getCause() : e;
  }
}
