package im.holdfast.client;

import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;

/**
 * Runs the {@link Machine} of one open list or timeline: it makes the machine's requests, and tells the application of
 * its state. Any thread may call {@link #state} and {@link #close}; the rest belongs to the loop.
 *
 * <p>Nothing here waits for the callback thread, so a callback may wait for a load.
 */
final class LiveView<S> {
  private enum Notice { CHANGED, FAILED }

  private record Load<S>(Call<S> call, Machine.Direction direction) {}

  private final Calls calls;
  private final Machine<S> machine;
  private final LiveListener<S> listener;
  private final Notices<Notice> notices;
  private final List<Load<S>> loads = new ArrayList<>(); // the calls that wait for a page
  private Call<?> opening; // null once the first load is over
  private Runnable onOpened;
  private Runnable onClosed;
  private Call<Void> request; // null unless one is in flight
  private Future<?> retry; // null unless it backs off
  private int failures;
  private volatile S state;
  private volatile boolean closed;

  LiveView(Calls calls, Machine<S> machine, LiveListener<S> listener) {
    this.calls = calls;
    this.machine = machine;
    this.listener = listener;
    this.notices = new Notices<>(calls.threads, Notice.values().length);
  }

  /** Makes the first load, and gives the handle to the call. If the call ends in any other way, the view closes. */
  <H> void open(Call<H> call, H handle, Runnable whenClosed) {
    opening = call;
    onOpened = () -> call.succeed(handle, this::close);
    onClosed = whenClosed;
    call.whenOver(() -> {
      if (opening != null) {
        close();
      }
    });
    advance();
  }

  S state() {
    return state;
  }

  void close() {
    closed = true;
    calls.threads.post(() -> {
      onClosed.run();
      if (request != null) {
        request.succeed(null);
      }
      if (retry != null) {
        retry.cancel(false);
      }
      failLoads(closedError());
    });
  }

  void input(Input input) {
    if (!closed) {
      if (machine.input(input)) {
        publish();
      }
      advance();
    }
  }

  /** Asks for another page, and ends the call when it has come or a request has failed. */
  void load(Call<S> call, Machine.Direction direction) {
    if (closed) {
      call.fail(closedError());
      return;
    }
    Load<S> load = new Load<>(call, direction);
    loads.add(load);
    call.whenOver(() -> loads.remove(load));
    if (!machine.isLoading(direction)) { // Calls that overlap share a page.
      machine.want(direction);
    }
    advance();
  }

  /** Makes the machine's next request, if it has one, and ends the calls whose page has come. */
  private void advance() {
    Command command = closed || retry != null ? null : machine.request();
    if (command != null) {
      Call<Void> call = calls.startInternal();
      request = call;
      call.whenOver(() -> {
        request = null;
        if (call.failure() instanceof HoldfastException failure && !closed && !calls.isClosed()) {
          failed(failure);
        }
      });
      FeatureCommand.read(call, command, reply -> {
        machine.reply(reply);
        call.succeed(null);
        replied();
      });
    }
    for (Load<S> load : List.copyOf(loads)) {
      if (!machine.isLoading(load.direction())) {
        load.call().succeed(state);
      }
    }
  }

  private void replied() {
    failures = 0;
    if (machine.isLoaded()) {
      publish();
      if (opening != null) {
        opening = null;
        onOpened.run();
      }
    }
    advance();
  }

  private void failed(HoldfastException cause) {
    machine.failed();
    if (opening != null) {
      opening.fail(cause);
      return;
    }
    failLoads(cause);
    tell(Notice.FAILED, () -> listener.failed(cause));
    retry = calls.threads.after(calls.backoff.after(failures++), () -> {
      retry = null;
      advance();
    });
  }

  private void publish() {
    S latest = machine.state();
    if (!latest.equals(state)) {
      state = latest;
      tell(Notice.CHANGED, () -> listener.changed(latest));
    }
  }

  private void tell(Notice kind, Runnable notice) {
    notices.post(kind, () -> {
      if (!closed) {
        notice.run();
      }
    });
  }

  private void failLoads(HoldfastException cause) {
    List.copyOf(loads).forEach(load -> load.call().fail(cause));
  }

  private static Refused closedError() {
    return new Refused(Code.CANCELLED, "the list or timeline is closed");
  }
}
