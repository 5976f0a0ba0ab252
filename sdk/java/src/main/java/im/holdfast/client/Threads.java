package im.holdfast.client;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/**
 * The threads of one client. The loop thread owns all state and never blocks. The callback thread runs the store and
 * the listeners in order, which keeps a read of the cursors from overtaking a commit. Workers, which all clients share,
 * fetch tokens and complete futures. The outbox's store has a thread of its own, as a callback may wait for it.
 *
 * <p>All are daemons that end when they have no work. So nothing needs shutting down, and an event that comes after the
 * client has stopped can still be posted, and is ignored.
 */
final class Threads {
  private static final long IDLE_SECONDS = 5;
  private static final ExecutorService WORKERS = Executors.newCachedThreadPool(daemon("holdfast-worker"));

  private final ScheduledThreadPoolExecutor loop = new ScheduledThreadPoolExecutor(1, daemon("holdfast-loop"));
  private final ExecutorService callbacks = serial("holdfast-callback");
  private final ExecutorService outbox = serial("holdfast-outbox");
  private final Consumer<Throwable> onFatal;
  private final Runnable onWait;
  private volatile Thread inCallback;
  private volatile boolean callbackWaits;
  private volatile boolean callbacksStopped;

  /** Calls, on the loop, {@code onFatal} with what must stop the client and {@code onWait} when a callback waits. */
  Threads(Consumer<Throwable> onFatal, Runnable onWait) {
    this.onFatal = onFatal;
    this.onWait = onWait;
    loop.setRemoveOnCancelPolicy(true);
    loop.setKeepAliveTime(IDLE_SECONDS, TimeUnit.SECONDS);
    loop.allowCoreThreadTimeOut(true);
  }

  private static ExecutorService serial(String name) {
    ThreadPoolExecutor executor =
        new ThreadPoolExecutor(1, 1, IDLE_SECONDS, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), daemon(name));
    executor.allowCoreThreadTimeOut(true);
    return executor;
  }

  /** Runs a task on the loop. Any thread may call it. */
  void post(Runnable task) {
    after(Duration.ZERO, task);
  }

  Future<?> after(Duration delay, Runnable task) {
    return loop.schedule(() -> {
      try {
        task.run();
      } catch (RuntimeException | Error e) { // The executor would swallow it, and the client would hang.
        Log.ERROR.log("The Holdfast client has failed", e);
        onFatal.accept(e);
      }
    }, delay.toNanos(), TimeUnit.NANOSECONDS);
  }

  /** Runs the application's code on the callback thread, and then hands its result or failure to the loop. */
  <T> void callback(Callable<T> task, BiConsumer<T, Throwable> then) {
    callbacks.execute(() -> {
      if (!callbacksStopped) {
        attempt(() -> runAsCallback(task), then);
      }
    });
  }

  /** Runs a call of the outbox's store after the earlier ones, and then hands its result or failure to the loop. */
  <T> void useOutboxStore(Callable<T> task, BiConsumer<T, Throwable> then) {
    outbox.execute(() -> attempt(task, then));
  }

  /** Calls a listener on the callback thread, and then {@code next} on the loop. A failure is only logged. */
  <T> void emit(Consumer<T> listener, T event, Runnable next) {
    callbacks.execute(() -> {
      if (!callbacksStopped) {
        accept(listener, event);
        post(next);
      }
    });
  }

  /** From now on only {@link #emitLast} starts a callback. Any thread may call it. */
  void stopCallbacks() {
    callbacksStopped = true;
  }

  /** Calls the last listener. {@code next} also waits for the outbox's store, so that another client can take it. */
  <T> void emitLast(Consumer<T> listener, T event, Runnable next) {
    callbacks.execute(() -> {
      stopCallbacks();
      accept(listener, event);
      outbox.execute(() -> post(next));
    });
  }

  /** Runs the application's code on a worker, which is interrupted after the timeout. */
  <T> void fetch(Callable<T> task, Duration timeout, BiConsumer<T, Throwable> then) {
    CompletableFuture<Runnable> first = new CompletableFuture<>();
    Future<?> work = WORKERS.submit(() -> attempt(task, (v, e) -> first.complete(() -> then.accept(v, e))));
    Future<?> timer = after(timeout, () -> {
      first.complete(() -> then.accept(null, new TimeoutException("no answer in " + timeout.toMillis() + " ms")));
      work.cancel(true);
    });
    first.thenAccept(outcome -> {
      timer.cancel(false);
      post(outcome);
    });
  }

  /** Completes a future on a worker, as the application's continuations may block. */
  void complete(Runnable completion) {
    WORKERS.execute(completion);
  }

  boolean isCallback() {
    return Thread.currentThread() == inCallback;
  }

  /** Whether a callback is waiting for one of the client's futures, so that the client must not wait for it in turn. */
  boolean callbackWaits() {
    return callbackWaits;
  }

  /** A future for the application. */
  <T> CompletableFuture<T> newFuture() {
    return new CallbackAwareFuture<>();
  }

  private <T> void attempt(Callable<T> task, BiConsumer<T, Throwable> then) {
    try {
      T value = task.call();
      post(() -> then.accept(value, null));
    } catch (Exception | Error e) {
      boolean fatal = e instanceof PermanentException || e instanceof Error;
      if (fatal) {
        stopCallbacks();
      }
      post(fatal ? () -> onFatal.accept(e) : () -> then.accept(null, e));
    }
  }

  private <T> void accept(Consumer<T> listener, T event) {
    try {
      runAsCallback(Executors.callable(() -> listener.accept(event)));
    } catch (Exception | Error e) {
      Log.WARNING.log("A listener of the Holdfast client has failed", e);
    }
  }

  private <T> T runAsCallback(Callable<T> task) throws Exception {
    inCallback = Thread.currentThread();
    try {
      return task.call();
    } finally {
      inCallback = null;
    }
  }

  static ThreadFactory daemon(String name) {
    return task -> {
      Thread thread = new Thread(task, name);
      thread.setDaemon(true);
      return thread;
    };
  }

  /** A future that tells the loop when a callback waits for it, or for a future derived from it. */
  private final class CallbackAwareFuture<T> extends CompletableFuture<T> {
    @Override // Android calls it only from API level 31.
    public <U> CompletableFuture<U> newIncompleteFuture() {
      return new CallbackAwareFuture<>();
    }

    @Override
    public T join() {
      noteWaiting(true);
      try {
        return super.join();
      } finally {
        noteWaiting(false);
      }
    }

    @Override
    public T get() throws InterruptedException, ExecutionException {
      noteWaiting(true);
      try {
        return super.get();
      } finally {
        noteWaiting(false);
      }
    }

    @Override
    public T get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
      noteWaiting(true);
      try {
        return super.get(timeout, unit);
      } finally {
        noteWaiting(false);
      }
    }

    private void noteWaiting(boolean waiting) {
      if (isCallback()) {
        callbackWaits = waiting && !isDone();
        if (callbackWaits) {
          post(onWait);
        }
      }
    }
  }
}
