package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import javax.net.SocketFactory;
import okhttp3.ConnectionPool;
import okhttp3.Dispatcher;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;
import okhttp3.WebSocket;
import okhttp3.WebSocketListener;

/**
 * A connection on OkHttp, whose reader thread pushes messages and can be held back only by blocking it.
 *
 * <p>A blocked reader answers no ping and sees no close frame, and a write that fails meanwhile makes OkHttp discard
 * the close code. So the reader may run ahead by {@code READ_AHEAD} bytes. What it has read is delivered in order, with
 * the end of the connection last.
 */
final class OkHttpConnection extends Connection {
  private static final int READ_AHEAD = 256 << 10;
  private static final int MESSAGE_OVERHEAD = 64;
  /** OkHttp closes the socket if its queue passes 16 MiB, so it is given no more while it has this much. */
  private static final int WRITE_AHEAD = 1 << 20;
  private static final Duration WRITE_POLL = Duration.ofMillis(10); // OkHttp does not say when it has written.
  /** More than OkHttp and TLS read beyond a message. */
  private static final int BUFFER_ALLOWANCE = 64 << 10;
  /** OkHttp's own threads are not daemons, and would keep a JVM alive for a minute after the client has closed. */
  private static final ExecutorService READERS = Executors.newCachedThreadPool(Threads.daemon("holdfast-okhttp"));

  private final OkHttpClient http;
  private final Queue<ByteString> unsent = new ArrayDeque<>();
  private final Queue<ByteString> undelivered = new ArrayDeque<>();
  private final Semaphore room = new Semaphore(READ_AHEAD); // for undelivered; the reader takes and the loop gives back
  private WebSocket socket;
  private Runnable ending; // reports how the socket has ended; null until it has
  private volatile boolean discarding;

  OkHttpConnection(OkHttpClient http, long generation, Threads threads, Events events) {
    super(generation, threads, events);
    this.http = http;
  }

  static Request request(URI url, Map<String, String> headers) {
    Request.Builder request = new Request.Builder().url(url.toString());
    headers.forEach(request::header);
    return request.build();
  }

  @Override
  void dial(Settings settings) {
    Reader reader = new Reader();
    OkHttpClient.Builder own = http.newBuilder()
        .dispatcher(new Dispatcher(READERS)) // A shared one runs 64 calls, and a WebSocket is one for all its life.
        // A pooled socket, as one left by a refused handshake, would count its bytes for an earlier dial's reader.
        .connectionPool(new ConnectionPool(0, 1, TimeUnit.SECONDS))
        .followRedirects(false)
        .callTimeout(settings.timeout()) // It ends with the handshake. Then the session's heartbeats watch the link.
        .readTimeout(Duration.ZERO).writeTimeout(Duration.ZERO).pingInterval(Duration.ZERO);
    if (http.socketFactory() == SocketFactory.getDefault()) {
      own.socketFactory(new CountingSocketFactory(reader::count));
    }
    socket = own.build().newWebSocket(request(settings.url(), settings.headers()), reader);
  }

  @Override
  boolean isWriting() {
    return !unsent.isEmpty() || ending == null && socket.queueSize() > 0;
  }

  @Override
  void write(ByteString message) {
    unsent.add(message);
    if (unsent.size() == 1) {
      flush();
    }
  }

  private void flush() {
    while (isActive() && !unsent.isEmpty()) {
      if (ending == null && socket.queueSize() >= WRITE_AHEAD) {
        threads.after(WRITE_POLL, this::flush);
        return;
      }
      if (!socket.send(okio.ByteString.of(unsent.peek().toByteArray()))) {
        // The socket has ended. The message stays in the queue, so that no later write comes here.
        threads.after(CLOSE_FRAME_WAIT, () -> drain(CLOSE_FRAME_WAIT, "cannot write to the server", null));
        return;
      }
      unsent.remove();
    }
  }

  @Override
  void requestNext() {
    if (!undelivered.isEmpty() || ending != null) {
      threads.post(this::deliverWaiting); // The caller does not expect a message before this returns.
    }
  }

  private void deliverWaiting() {
    if (!isActive() || isPaused()) {
      return;
    }
    ByteString message = undelivered.poll();
    if (message == null) {
      reportEnding();
    } else if (message.size() > limit()) { // Only now, as the login's reply may have changed the limit.
      end(tooLarge(), null);
    } else {
      room.release(cost(message));
      deliver(message);
    }
  }

  private static int cost(ByteString message) {
    return Math.min(message.size(), READ_AHEAD - MESSAGE_OVERHEAD) + MESSAGE_OVERHEAD;
  }

  private void noteEnding(Runnable report) {
    if (ending == null) {
      ending = report;
      if (discarding) {
        reportEnding();
      } else {
        deliverWaiting();
      }
    }
  }

  private void reportEnding() {
    if (ending != null) {
      ending.run();
    }
  }

  @Override
  void requestAll() {
    discard();
    threads.post(this::reportEnding);
  }

  private void discard() {
    discarding = true;
    undelivered.clear();
    room.release(READ_AHEAD); // Neither cancel nor close wakes a reader that waits for room.
  }

  @Override
  void sendClose() {
    socket.close(NORMAL_CLOSURE, null);
  }

  @Override
  void abort() {
    discard();
    if (socket != null) {
      socket.cancel();
    }
  }

  /** Runs on OkHttp's threads. Only {@link #onFailure} can come from another than the one that reads. */
  private final class Reader extends WebSocketListener {
    private long sinceMessage; // bytes read from the socket
    private volatile boolean opened;

    /**
     * OkHttp joins fragments out of sight and without a limit. Counting the socket's bytes shows that a long message
     * is still arriving, and stops one that never ends. Twice the limit leaves room for the headers of frames and TLS.
     */
    void count(int bytes) throws IOException {
      noteHeard();
      sinceMessage += bytes;
      if (sinceMessage > 2L * limit() + BUFFER_ALLOWANCE) {
        throw new IOException(tooLarge());
      }
    }

    @Override
    public void onOpen(WebSocket from, Response response) {
      opened = true;
      threads.post(OkHttpConnection.this::noteOpened);
    }

    @Override
    public void onMessage(WebSocket from, okio.ByteString bytes) {
      noteHeard();
      sinceMessage = 0;
      if (discarding) {
        return;
      }
      ByteString message = ByteString.copyFrom(bytes.asByteBuffer());
      room.acquireUninterruptibly(cost(message));
      threads.post(() -> {
        undelivered.add(message);
        deliverWaiting();
      });
    }

    @Override
    public void onMessage(WebSocket from, String text) {
      threads.post(() -> end(TEXT_MESSAGE, null));
    }

    @Override
    public void onClosing(WebSocket from, int code, String reason) {
      threads.post(() -> noteEnding(() -> endWithCode(code, reason)));
      from.close(NORMAL_CLOSURE, null); // OkHttp does not answer by itself, and refuses to repeat some codes, as 1005.
    }

    @Override
    public void onFailure(WebSocket from, Throwable error, Response response) {
      String why = opened ? "the connection broke" : "cannot connect";
      threads.post(() -> noteEnding(() -> end(why, error)));
    }
  }
}
