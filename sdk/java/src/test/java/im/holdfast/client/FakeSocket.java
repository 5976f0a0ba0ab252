package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.ConnectionLost;
import java.net.http.WebSocket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;

/** A fake JDK WebSocket for one {@link JdkConnection}. It can order events as a real socket does only by chance. */
final class FakeSocket implements WebSocket, Connection.Events {
  final Threads threads = new Threads(e -> {}, () -> {});
  final JdkConnection connection = new JdkConnection(null, 1, threads, this);
  final AtomicLong demand = new AtomicLong();
  final List<CompletableFuture<WebSocket>> sends = new CopyOnWriteArrayList<>();
  final List<String> messages = new CopyOnWriteArrayList<>();
  final List<ConnectionLost> endings = new CopyOnWriteArrayList<>();
  volatile boolean aborted;

  FakeSocket() {
    onLoop(() -> connection.onOpen(this));
  }

  /** Runs an action on the loop, and waits for it and for what it posts. */
  void onLoop(Runnable action) {
    CompletableFuture<Void> done = new CompletableFuture<>();
    threads.post(() -> {
      action.run();
      threads.post(() -> done.complete(null));
    });
    Await.value(done);
  }

  void receive(String part, boolean last) {
    assertTrue(demand.getAndDecrement() > 0, "nothing was requested");
    byte[] bytes = part.getBytes(StandardCharsets.UTF_8);
    onLoop(() -> {
      connection.onBinary(this, ByteBuffer.wrap(bytes), last);
      Arrays.fill(bytes, (byte) 0); // The JDK may reuse its buffer, so the client must have copied it.
    });
  }

  @Override
  public void opened() {}

  @Override
  public void received(ByteString message) {
    messages.add(message.toStringUtf8());
  }

  @Override
  public void ended(ConnectionLost cause) {
    endings.add(cause);
  }

  @Override
  public CompletableFuture<WebSocket> sendBinary(ByteBuffer data, boolean last) {
    sends.add(new CompletableFuture<>());
    return sends.get(sends.size() - 1);
  }

  @Override
  public void request(long n) {
    demand.accumulateAndGet(n, (a, b) -> a + b < 0 ? Long.MAX_VALUE : a + b);
  }

  @Override
  public void abort() {
    aborted = true;
  }

  @Override
  public CompletableFuture<WebSocket> sendText(CharSequence data, boolean last) {
    throw new UnsupportedOperationException();
  }

  @Override
  public CompletableFuture<WebSocket> sendPing(ByteBuffer message) {
    return CompletableFuture.completedFuture(this);
  }

  @Override
  public CompletableFuture<WebSocket> sendPong(ByteBuffer message) {
    throw new UnsupportedOperationException();
  }

  @Override
  public CompletableFuture<WebSocket> sendClose(int statusCode, String reason) {
    return CompletableFuture.completedFuture(this);
  }

  @Override
  public String getSubprotocol() {
    return "";
  }

  @Override
  public boolean isOutputClosed() {
    return aborted;
  }

  @Override
  public boolean isInputClosed() {
    return aborted;
  }
}
