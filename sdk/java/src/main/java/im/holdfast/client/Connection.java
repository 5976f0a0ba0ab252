package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.ConnectionLost;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;

/**
 * One WebSocket and its listener, for one attempt to connect. It delivers a whole message, and then reads nothing until
 * {@link #resume}. However it ends, it reports that once.
 *
 * <p>The JDK calls the listener's methods on threads of its own, one at a time; they only join parts and post to the
 * loop, which calls everything else.
 */
final class Connection implements WebSocket.Listener {
  /** What a connection reports, on the loop. */
  interface Events {
    void opened();

    void received(ByteString message);

    void ended(ConnectionLost cause);
  }

  static final Duration CLOSE_HANDSHAKE_WAIT = Duration.ofSeconds(2);

  private static final int ABNORMAL_CLOSURE = 1006;
  private static final int DEFAULT_LIMIT = 2 << 20; // twice the largest snapshot
  private static final Duration CLOSE_FRAME_WAIT = Duration.ofSeconds(1);
  private static final Duration PROBE_DELAY = Duration.ofMillis(200);
  private static final int PROBES = 5;

  final long generation;
  private final Threads threads;
  private final Events events;
  private final Queue<ByteString> unsent = new ArrayDeque<>(); // the first is being written; the session bounds them
  private WebSocket socket;
  private boolean paused;
  private boolean draining; // messages are discarded, to get to the server's close frame
  private boolean ended;
  private boolean probing;
  private int probes;
  private long heardAtResume;

  private ByteString parts = ByteString.EMPTY; // the message so far; only the listener uses it
  private volatile long heard; // counts what has arrived; only the listener writes it
  private volatile int limit = DEFAULT_LIMIT;

  Connection(long generation, Threads threads, Events events) {
    this.generation = generation;
    this.threads = threads;
    this.events = events;
  }

  void dial(Settings settings) {
    WebSocket.Builder builder = settings.http().newWebSocketBuilder().connectTimeout(settings.timeout());
    settings.headers().forEach(builder::header);
    builder.buildAsync(settings.url(), this).whenComplete((opened, e) -> {
      if (e != null) {
        threads.post(() -> end("cannot connect", unwrap(e)));
      }
    });
  }

  /** Sets the size of the largest message that may arrive. */
  void limit(int bytes) {
    limit = bytes;
  }

  /** A counter that changes whenever anything arrives, even part of a message. */
  long heard() {
    return heard;
  }

  boolean isPaused() {
    return paused;
  }

  boolean isEnded() {
    return ended;
  }

  boolean isWriting() {
    return !unsent.isEmpty();
  }

  /** Requests the next message, or part of one, from the JDK. */
  void resume() {
    if (ended || draining) {
      return;
    }
    paused = false;
    heardAtResume = heard;
    probes = 0;
    socket.request(1);
    if (!probing) {
      probing = true;
      threads.after(PROBE_DELAY, this::probe);
    }
  }

  /**
   * Pings to detect a closed socket, because the JDK never reports an end of the TCP stream that comes while nothing is
   * requested. When silence follows an arrival, it pings at growing intervals: a live server answers, and on a closed
   * socket the second write fails.
   */
  private void probe() {
    probing = !ended && !draining && heard == heardAtResume && probes <= PROBES;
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
  void write(ByteString message) {
    unsent.add(message);
    if (unsent.size() == 1) {
      writeFirst();
    }
  }

  private void writeFirst() {
    if (!unsent.isEmpty() && !ended && !draining) {
      afterWrite(socket.sendBinary(unsent.peek().asReadOnlyByteBuffer(), true), () -> {
        unsent.remove();
        writeFirst();
      });
    }
  }

  private void afterWrite(CompletableFuture<?> write, Runnable next) {
    write.whenComplete((ignored, e) -> threads.post(e == null ? next : () ->
        // Read on for the close frame, as some close codes forbid a reconnect.
        drain(CLOSE_FRAME_WAIT, "cannot write to the server", unwrap(e))));
  }

  /** Sends a close frame, waits a bounded time for the server's, and aborts. */
  void close() {
    if (socket == null) {
      end("closed", null);
    } else if (!ended) {
      socket.sendClose(WebSocket.NORMAL_CLOSURE, "");
      drain(CLOSE_HANDSHAKE_WAIT, "closed without the server's answer", null);
    }
  }

  /** Discards messages until the server's close frame comes, and ends the connection if none does in time. */
  private void drain(Duration timeout, String why, Throwable cause) {
    if (!ended && !draining) {
      draining = true;
      socket.request(Long.MAX_VALUE);
      threads.after(timeout, () -> end(why, cause));
    }
  }

  /** Gives the connection up, or the attempt to make it. */
  void end(String why, Throwable cause) {
    end(new ConnectionLost(socket == null ? 0 : ABNORMAL_CLOSURE, why, cause));
  }

  private void end(ConnectionLost cause) {
    if (ended) {
      return;
    }
    ended = true;
    if (cause.closeCode() == ABNORMAL_CLOSURE) {
      socket.abort();
    } else if (socket != null) {
      threads.after(CLOSE_HANDSHAKE_WAIT, socket::abort); // The JDK is answering the close frame.
    }
    events.ended(cause);
  }

  @Override
  public void onOpen(WebSocket opened) {
    threads.post(() -> {
      if (ended) { // The connection was ended during the dial.
        opened.abort();
        return;
      }
      socket = opened;
      resume();
      events.opened();
    });
  }

  @Override
  public CompletionStage<?> onBinary(WebSocket from, ByteBuffer part, boolean last) {
    heard++;
    if (part.remaining() > limit - parts.size()) {
      threads.post(() -> end("the server sent a message of more than " + limit + " bytes", null));
      return null;
    }
    parts = parts.concat(ByteString.copyFrom(part));
    if (!last) {
      threads.post(this::resume);
      return null;
    }
    ByteString message = parts;
    parts = ByteString.EMPTY;
    threads.post(() -> {
      if (!ended && !draining) {
        paused = true;
        events.received(message);
      }
    });
    return null;
  }

  @Override
  public CompletionStage<?> onText(WebSocket from, CharSequence part, boolean last) {
    threads.post(() -> end("the server sent a text message; is it a Holdfast gateway?", null));
    return null;
  }

  @Override
  public CompletionStage<?> onPing(WebSocket from, ByteBuffer data) {
    heard++;
    threads.post(this::resume); // The JDK has answered it.
    return null;
  }

  @Override
  public CompletionStage<?> onPong(WebSocket from, ByteBuffer data) {
    heard++;
    from.request(1); // Calling resume would restart the probes, and each pong would bring on another ping.
    return null;
  }

  @Override
  public CompletionStage<?> onClose(WebSocket from, int code, String reason) {
    String why = code == ABNORMAL_CLOSURE
        ? "the connection ended without a close frame"
        : "closed by the server (" + code + ")" + (reason.isEmpty() ? "" : ": " + reason);
    threads.post(() -> end(new ConnectionLost(code, why, null)));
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
