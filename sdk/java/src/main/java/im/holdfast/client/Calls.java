package im.holdfast.client;

import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.ConnectionLost;
import im.holdfast.client.HoldfastException.NotConnected;
import im.holdfast.client.HoldfastException.Refused;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;

/** The open calls, and the logged-in session that they wait for. */
final class Calls {
  final Threads threads;
  final Backoff backoff;
  private final int limit;
  private final Semaphore room;
  private final Set<Call<?>> open = new LinkedHashSet<>();
  private Session session; // null unless logged in
  private ConnectionLost lastFailure;
  private Closed closed;

  Calls(Settings settings, Threads threads) {
    this.threads = threads;
    this.backoff = settings.backoff();
    this.limit = settings.maxCalls();
    this.room = new Semaphore(limit);
  }

  /** Starts a call on the loop. Any thread may call it. */
  <T> CompletableFuture<T> start(Consumer<Call<T>> body) {
    CompletableFuture<T> future = threads.newFuture();
    if (!room.tryAcquire()) {
      future.completeExceptionally(new Refused(Code.RESOURCE_EXHAUSTED, limit + " calls are open already"));
      return future;
    }
    threads.post(() -> {
      Call<T> call = new Call<>(future, this);
      open.add(call);
      call.whenOver(() -> {
        open.remove(call);
        room.release();
      });
      // The application may complete the future itself, by cancel or orTimeout.
      future.whenComplete((value, e) -> threads.post(call::cancel));
      if (closed != null) {
        call.fail(closed);
      } else if (!call.isOver()) {
        body.accept(call);
      }
    });
    return future;
  }

  /** Starts a call of the client's own, on the loop. It is outside the limit, so its owner must bound their number. */
  <T> Call<T> startInternal() {
    Call<T> call = new Call<>(new CompletableFuture<>(), this);
    open.add(call);
    call.whenOver(() -> open.remove(call));
    return call;
  }

  boolean isClosed() {
    return closed != null;
  }

  Session session() {
    return session;
  }

  NotConnected notConnected() {
    return new NotConnected(lastFailure);
  }

  void online(Session loggedIn) {
    session = loggedIn;
    lastFailure = null;
    List.copyOf(open).forEach(Call::wake);
  }

  void offline(ConnectionLost cause) {
    session = null;
    lastFailure = cause;
  }

  void close(Closed cause) {
    session = null;
    closed = cause;
    List.copyOf(open).forEach(call -> call.fail(cause));
  }
}
