package im.holdfast.client;

import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.ConnectionLost;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;

/** Owns reconnecting. It runs one session at a time, from the first call until the client stops. */
final class Manager implements Session.Events {
  private static final int DRAINING = 1012;
  private static final int TOKEN_REFUSED = 4001;
  private static final int TOKEN_EXPIRED = 4002;
  private static final int KICKED = 4003;
  private static final int REPLACED = 4004;
  private static final int MAX_PENDING_STATES = 256;
  /** How long a refused login waits for the close code that says what to do next. */
  private static final Duration REFUSAL_WAIT = Duration.ofSeconds(5);

  /** Completed on the loop, once the last callback has returned. */
  final CompletableFuture<Closed> finished = new CompletableFuture<>();

  private final Settings settings;
  private final Threads threads;
  private final Gate gate;
  private final Calls calls;
  private final Receiver receiver;
  private final Watches watches;
  /** The states that onState has yet to be told of. The callback thread takes them out. */
  private final Queue<ConnectionState> pendingStates = new ArrayBlockingQueue<>(MAX_PENDING_STATES);
  private Session session; // the latest
  private boolean dialled;
  private boolean loading;
  private boolean cursorsKnown; // the gate has had the store's cursors at least once
  private String token; // for the latest session's next login
  private Future<?> retry;
  private int failures;
  private Closed closed;

  Manager(Settings settings, Threads threads, Gate gate, Calls calls, Receiver receiver, Watches watches) {
    this.settings = settings;
    this.threads = threads;
    this.gate = gate;
    this.calls = calls;
    this.receiver = receiver;
    this.watches = watches;
    this.cursorsKnown = settings.store() instanceof MemoryStore; // It starts empty.
  }

  void start() {
    if (session == null && closed == null) {
      connect();
    }
  }

  /** Starts a session. It gets the cursors and a token before the dial, as a new socket has little time to log in. */
  private void connect() {
    session = new Session(gate.connect(), settings, threads, this);
    dialled = false;
    emitState(new ConnectionState.Connecting());
    if (!loading) {
      loading = true; // The read waits for any commit that an earlier session left running.
      threads.callback(() -> List.copyOf(settings.store().cursors()), this::loaded);
    }
    unblockCallback();
  }

  /** Takes the store's cursors. Nothing was committed since the read, so they hold even for a later session. */
  private void loaded(List<Cursor> stored, Throwable failure) {
    loading = false;
    if (failure != null) {
      session.connection.end("cannot read the store's cursors", failure);
      return;
    }
    receiver.noteMoved(stored);
    if (gate.load(session.generation(), stored)) {
      cursorsKnown = true;
      session.queue.done();
      dial();
    }
  }

  /**
   * Prevents a deadlock when a callback waits for one of the client's futures: it reads on, and if the callback holds
   * up the reading of the store, logs in with the cursors in memory. The gate finds out later which have moved.
   */
  void unblockCallback() {
    if (threads.callbackWaits() && session != null) {
      session.queue.advance();
      dial();
    }
  }

  private void dial() {
    Session current = session;
    if (!dialled && !current.isOver() && closed == null) {
      dialled = true;
      withToken(current, () -> current.connection.dial(settings));
    }
  }

  private void withToken(Session current, Runnable next) {
    current.token((fetched, failure) -> {
      if (failure != null) {
        current.connection.end("cannot get a token", failure);
      } else if (!current.isOver() && closed == null) {
        token = fetched;
        next.run();
      }
    });
  }

  @Override
  public void opened(Session opened) {
    login(opened, 0);
  }

  private void login(Session current, int refusals) {
    List<Cursor> resume = gate.login(Session.MAX_STREAMS - 1); // One is left for the inbox.
    // A store that has yet to be read may have an inbox cursor. Starting at the head would then skip the messages of
    // groups that the user has joined since.
    boolean fromHead = settings.fromHead() && cursorsKnown && !gate.hasInboxCursor();
    current.login(token, resume, fromHead, () -> {
      emitState(new ConnectionState.Connected(current.userId()));
      calls.online(current);
      receiver.loggedIn(current, resume);
      watches.loggedIn();
    }, failure -> {
      // A server that is unavailable keeps the socket open, so the login is retried on the same socket.
      if (failure instanceof Refused refused && refused.code().isRetryable()) {
        current.after(settings.backoff().after(refusals), () -> withToken(current, () -> login(current, refusals + 1)));
      } else if (!current.isOver()) {
        // Only a close code stops the client. If none comes, the fault may be temporary, so reconnect.
        current.after(REFUSAL_WAIT, () -> current.connection.end("the login failed", failure));
      }
    });
  }

  @Override
  public void received(Session from, Command frame) {
    if (calls.session() != from) { // No stream sends before the login.
      return;
    }
    if (Watches.concerns(frame)) {
      watches.receive(frame);
    } else {
      receiver.receive(from, frame);
    }
  }

  @Override
  public void ended(Session ended, ConnectionLost cause) {
    if (closed != null) {
      finish();
      return;
    }
    calls.offline(cause);
    switch (cause.closeCode()) {
      case TOKEN_REFUSED -> stop(Closed.Reason.TOKEN_REFUSED, cause);
      case KICKED -> stop(Closed.Reason.KICKED, cause);
      case REPLACED -> stop(Closed.Reason.REPLACED, cause);
      default -> {
        if (ended.isStable()) {
          failures = 0;
        }
        // Reconnect at once after a drain or an expired token, but not twice in a row, which could hammer a gateway.
        boolean atOnce = failures == 0 && (cause.closeCode() == DRAINING || cause.closeCode() == TOKEN_EXPIRED);
        Duration wait = atOnce ? Duration.ZERO : settings.backoff().after(failures);
        failures++;
        emitState(new ConnectionState.Disconnected(cause, wait));
        retry = threads.after(wait, this::connect);
      }
    }
  }

  /** Ends the client. Only the first reason counts. */
  void stop(Closed.Reason reason, Throwable cause) {
    if (closed != null) {
      return;
    }
    closed = new Closed(reason, cause);
    gate.stop();
    calls.close(closed);
    if (retry != null) {
      retry.cancel(false);
    }
    if (session == null || session.isOver()) {
      finish();
    } else {
      session.connection.close();
    }
  }

  private void finish() {
    threads.emitLast(settings.onState(), new ConnectionState.Closed(closed), () -> finished.complete(closed));
  }

  /** Queues a call of onState. If a callback blocks through hundreds of changes, the oldest are dropped. */
  private void emitState(ConnectionState state) {
    boolean dropped = pendingStates.size() == MAX_PENDING_STATES && pendingStates.poll() != null;
    pendingStates.add(state);
    if (!dropped) {
      threads.emit(queue -> settings.onState().accept(queue.remove()), pendingStates, () -> {});
    }
  }
}
