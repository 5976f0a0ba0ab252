package im.holdfast.client;

import im.holdfast.client.HoldfastException.ConnectionLost;
import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.function.Consumer;

/**
 * One call, by the application or the client itself, from its start until it succeeds, fails or is cancelled. Then it
 * does nothing more.
 */
final class Call<T> {
  /** How often a command is tried against RESOURCE_EXHAUSTED. A spent quota can last hours, so the caller is told. */
  private static final int EXHAUSTED_TRIES = 3;

  private final CompletableFuture<T> future;
  private final Calls calls;
  private final List<Runnable> cleanUps = new ArrayList<>();
  private Consumer<Session> waitingAction;
  private Future<?> timer;
  private boolean inDoubt; // a command may have taken effect
  private boolean over;
  private T result;
  private Throwable failedWith;
  private int failures;
  private int exhausted;

  Call(CompletableFuture<T> future, Calls calls) {
    this.future = future;
    this.calls = calls;
  }

  boolean isOver() {
    return over || future.isDone();
  }

  boolean inDoubt() {
    return inDoubt;
  }

  /** Says whether the call may have had an effect, where {@link #perform} cannot know. */
  void setInDoubt(boolean doubt) {
    inDoubt = doubt;
  }

  /** What the call has succeeded with, and otherwise null. */
  T result() {
    return result;
  }

  /** Why the call has failed. It is null if the call is open, has succeeded or was cancelled. */
  Throwable failure() {
    return failedWith;
  }

  void whenOver(Runnable cleanUp) {
    cleanUps.add(cleanUp);
  }

  /** Runs the action as soon as the client is logged in. */
  void whenOnline(Consumer<Session> action) {
    waitingAction = action;
    wake();
  }

  /** Runs the action that {@link #whenOnline} left waiting, if the client is now logged in. */
  void wake() {
    Consumer<Session> action = waitingAction;
    if (action != null && calls.session() != null && !isOver()) {
      waitingAction = null;
      action.accept(calls.session());
    }
  }

  /** Runs the action later, in place of any earlier one. */
  void after(Duration delay, Runnable action) {
    cancelTimer();
    if (!isOver()) {
      timer = calls.threads.after(delay, () -> {
        if (!isOver()) {
          action.run();
        }
      });
    }
  }

  /** Sends a command that has an effect. Unless it is plainly refused, any later failure is an unknown outcome. */
  void perform(Session session, Command command, Consumer<Command> onReply, Consumer<HoldfastException> onFailure) {
    boolean before = inDoubt;
    inDoubt = true;
    session.request(command, onReply, failure -> {
      if (failure instanceof Refused refused && refused.code() != Code.UNAVAILABLE) {
        inDoubt = before;
      }
      onFailure.accept(failure);
    });
  }

  /** Tries again, if the failure is worth that. */
  void retry(HoldfastException failure, Consumer<Session> again) {
    if (failure instanceof ConnectionLost) {
      whenOnline(again); // The manager backs off, and this waits for its next connection.
    } else if (failure instanceof Refused refused
        && (refused.code() == Code.UNAVAILABLE
            || refused.code() == Code.RESOURCE_EXHAUSTED && ++exhausted < EXHAUSTED_TRIES)) {
      backOff(again);
    } else {
      fail(failure);
    }
  }

  /** Tries again after a wait that grows with each failure. */
  void backOff(Consumer<Session> again) {
    after(calls.backoff.after(failures++), () -> whenOnline(again));
  }

  void succeed(T value) {
    succeed(value, () -> {});
  }

  /** Gives a value that needs closing. If the application has just cancelled the call, a worker runs {@code close}. */
  void succeed(T value, Runnable close) {
    if (!over) {
      result = value;
    }
    finish(() -> {
      if (!future.complete(value)) {
        close.run();
      }
    });
  }

  void fail(Throwable cause) {
    if (!over) {
      failedWith = cause;
    }
    boolean wrap = inDoubt && !(cause instanceof OutcomeUnknown);
    finish(() -> future.completeExceptionally(wrap ? new OutcomeUnknown(cause) : cause));
  }

  /** Ends the call without an outcome. */
  void cancel() {
    finish(() -> {});
  }

  /** Ends the call. The completion runs on a worker. */
  private void finish(Runnable completion) {
    if (!over) {
      over = true;
      cancelTimer();
      cleanUps.forEach(Runnable::run);
      calls.threads.complete(completion);
    }
  }

  private void cancelTimer() {
    if (timer != null) {
      timer.cancel(false);
    }
  }
}
