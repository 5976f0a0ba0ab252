package im.holdfast.client;

import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Begin;
import im.holdfast.protocol.Command;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Passes the frames of streams through the gate to the application, and keeps the streams subscribed to. */
final class Receiver {
  private final Settings settings;
  private final Threads threads;
  private final Gate gate;
  private final Calls calls;
  private final LiveViews views;
  private final Consumer<Cursor> onCommitted;
  private final Runnable onStreamStopped; // a stream has been unfollowed or ended
  /** How many more entries of a stream are committed one at a time, since a batch of it has failed. */
  private final Map<StreamId, Integer> unbatched = new HashMap<>();
  private final Map<StreamId, List<Call<Void>>> subscribers = new HashMap<>(); // waiting for their topic to begin

  Receiver(Settings settings, Threads threads, Gate gate, Calls calls, LiveViews views, Consumer<Cursor> onCommitted,
      Runnable onStreamStopped) {
    this.settings = settings;
    this.threads = threads;
    this.gate = gate;
    this.calls = calls;
    this.views = views;
    this.onCommitted = onCommitted;
    this.onStreamStopped = onStreamStopped;
  }

  /**
   * Takes a frame that is not a reply. The outcome of a subscribe call is handled here and not queued, because the call
   * may come from a callback, which blocks the queue.
   */
  void receive(Session session, Command frame) {
    switch (frame.getType()) {
      case BEGIN -> begin(session, Wire.cursor(frame), Wire.parse(Begin.parser(), frame.getData()));
      case LIVE -> live(session, Wire.cursor(frame));
      case END -> end(session, Wire.stream(frame.getCursor().getStream()), Wire.refusal(frame));
      default -> {
        int size = frame.getData().size();
        if (size > 0 && frame.hasCursor()) {
          deliver(session, Wire.cursor(frame), frame);
        } else if (size > 0 && Wire.entry(frame) instanceof Message ephemeral) {
          session.queue.offer(size, next -> threads.emit(settings.onEphemeral(), ephemeral, next));
        }
      }
    }
  }

  private void deliver(Session session, Cursor at, Command frame) {
    int size = frame.getData().size();
    if (session.queue.shouldPause(at.stream(), size)) {
      pause(session, at.stream(), () -> {
        session.queue.discard(at.stream(), restartAfterDiscarding(session, at.stream()));
        session.queue.advance();
      });
    }
    ReceiveQueue.Entry entry = new ReceiveQueue.Entry(at, frame);
    enqueue(session, at.stream(), size, entry,
        next -> applyVerdict(session, gate.deliver(session.generation(), at), at, next,
            () -> commit(session, gather(session, entry), next)));
  }

  /** Makes the commit of an entry that the gate has passed. If the store takes batches, waiting entries join it. */
  private Commit gather(Session session, ReceiveQueue.Entry first) {
    StreamId stream = first.at().stream();
    boolean batches = Commit.takesBatches(settings.store(), stream) && !unbatched.containsKey(stream);
    Commit commit = new Commit(gate.cursor(stream));
    ReceiveQueue.Entry entry = first;
    while (entry != null) {
      Command frame = entry.frame();
      commit.add(entry.at(), Wire.entry(frame), input(entry.at(), frame), frame.getData().size());
      entry = batches && !commit.isFull()
          ? session.queue.takeIf(next -> gate.extend(session.generation(), next.at())) : null;
    }
    return commit;
  }

  /**
   * Decodes what an entry means for conversations, or gives null if nothing has a use for that. A list or timeline that
   * opens during the commit does not need it, as its first reply is read after the entry was stored.
   */
  private Input input(Cursor at, Command frame) {
    boolean wanted = !views.isEmpty() || settings.onEvent() != null || settings.store() instanceof EventStore;
    return wanted && at.stream().kind() != StreamId.Kind.TOPIC ? Input.Deliver.of(at, frame) : null;
  }

  private void begin(Session session, Cursor at, Begin begin) {
    if (!gate.ignores(at.stream())) {
      takeSubscribers(at.stream()).forEach(call -> call.succeed(null));
    }
    Change.Begin change = Wire.begin(begin);
    Input input = new Input.Begin(at, !change.continuityLost());
    enqueue(session, at.stream(), begin.getSerializedSize(), null,
        next -> applyVerdict(session, gate.begin(session.generation(), at, begin.getReason()), at, next,
            () -> commit(session, new Commit(gate.cursor(at.stream())).add(at, change, input, 0), next)));
  }

  private void live(Session session, Cursor at) {
    enqueue(session, at.stream(), 0, null,
        next -> applyVerdict(session, gate.live(session.generation(), at), at, next, null));
  }

  private void end(Session session, StreamId stream, Refused cause) {
    if (!gate.ignores(stream)) {
      // A waiting subscribe call gets the refusal instead of the listener. UNAVAILABLE is retried, as for any call.
      if (subscribers.containsKey(stream) && cause.code() != Code.UNAVAILABLE) {
        gate.unfollow(stream);
        onStreamStopped.run();
        takeSubscribers(stream).forEach(call -> call.fail(cause));
      } else if (subscribers.containsKey(stream)) { // The callers may be blocking the queue, so retry without it.
        gate.hold(stream);
        resubscribeSoon(session, stream); // Even if in doubt, as they may also block a read of the store.
        return;
      }
    }
    enqueue(session, stream, 0, null, next -> {
      switch (gate.end(session.generation(), stream, cause.code())) {
        case ENDED -> {
          views.input(new Input.End(stream));
          onStreamStopped.run();
          threads.emit(settings.onStream(), new StreamEvent.Ended(stream, cause), next);
        }
        case GAP -> interrupt(session, stream, cause, next);
        default -> next.run();
      }
    });
  }

  private void enqueue(Session session, StreamId stream, int size, ReceiveQueue.Entry entry, ReceiveQueue.Work work) {
    if (!gate.ignores(stream)) {
      session.queue.add(stream, size, entry, work, restartAfterDiscarding(session, stream));
    }
  }

  private ReceiveQueue.Work restartAfterDiscarding(Session session, StreamId stream) {
    return next -> {
      gate.hold(stream);
      resubscribe(session, stream);
      next.run();
    };
  }

  /**
   * Asks the server to send no more of a stream until the next SUBSCRIBE. It runs {@code answered} even for a refusal:
   * with a server that lacks PAUSE, the frames are discarded here, which only costs bandwidth.
   */
  private void pause(Session session, StreamId stream, Runnable answered) {
    // Do not pause during a SUBSCRIBE, as that could hold back the BEGIN that a caller is waiting for.
    boolean subscribing = gate.ignores(stream) || subscribers.containsKey(stream);
    if (calls.session() == session && !subscribing && session.paused.add(stream)) {
      session.request(Wire.pause(stream), reply -> answered.run(), failure -> answered.run());
    }
  }

  private void applyVerdict(Session session, Verdict verdict, Cursor at, Runnable next, Runnable commit) {
    switch (verdict) {
      case COMMIT -> commit.run();
      case LIVE -> {
        session.restarts.remove(at.stream());
        threads.emit(settings.onStream(), new StreamEvent.Live(at.stream()), next);
      }
      case GAP -> {
        restart(session, at.stream());
        next.run();
      }
      default -> next.run();
    }
  }

  /** Has the application commit, and then tells the lists, the timelines, the outbox and the listener of events. */
  private void commit(Session session, Commit commit, Runnable next) {
    StreamId stream = commit.cursor().stream();
    threads.callback(() -> {
      commit.applyTo(settings.store());
      return null;
    }, (ignored, failure) -> {
      if (gate.committed(failure == null) == Verdict.FAILED) {
        if (commit.size() > 1) {
          unbatched.put(stream, commit.size());
        }
        pause(session, stream, () -> {});
        interrupt(session, stream, failure, next);
        return;
      }
      if (!commit.isBegin()) {
        session.noteProgress();
        session.restarts.remove(stream);
        unbatched.computeIfPresent(stream, (id, left) -> left == 1 ? null : left - 1);
      }
      commit.inputs().forEach(views::input);
      onCommitted.accept(commit.cursor());
      emitEvents(commit.events().iterator(), next);
    });
  }

  private void emitEvents(Iterator<Event> events, Runnable next) {
    if (settings.onEvent() != null && events.hasNext()) {
      threads.emit(settings.onEvent(), events.next(), () -> emitEvents(events, next));
    } else {
      next.run();
    }
  }

  private void interrupt(Session session, StreamId stream, Throwable cause, Runnable next) {
    threads.emit(settings.onStream(), new StreamEvent.Interrupted(stream, cause), () -> {
      restart(session, stream);
      next.run();
    });
  }

  /** Gets a paused stream going again: at once after a first gap, and with backoff while it makes no progress. */
  private void restart(Session session, StreamId stream) {
    if (gate.inDoubt(stream)) {
      int restarts = session.restarts.merge(stream, 1, Integer::sum);
      session.after(settings.backoff().after(restarts - 1), () -> reload(session, stream));
    } else {
      resubscribeSoon(session, stream);
    }
  }

  private void resubscribeSoon(Session session, StreamId stream) {
    int restarts = session.restarts.merge(stream, 1, Integer::sum);
    if (restarts == 1) {
      resubscribe(session, stream);
    } else {
      session.after(settings.backoff().after(restarts - 2), () -> resubscribe(session, stream));
    }
  }

  private void reload(Session session, StreamId stream) {
    threads.callback(() -> List.copyOf(settings.store().cursors()), (stored, failure) -> {
      if (session.isOver()) {
        return;
      }
      if (failure != null) {
        interrupt(session, stream, failure, () -> {});
      } else if (gate.inDoubt(stream)) {
        noteMoved(stored.stream().filter(cursor -> cursor.stream().equals(stream)).collect(Lists.immutable()));
        gate.reload(stream, stored);
        resubscribe(session, stream);
      }
    });
  }

  /**
   * Takes the store's cursors before the gate does. Where one is not the gate's, a commit in doubt has gone through,
   * and the lists and timelines have missed its entry.
   */
  void noteMoved(List<Cursor> stored) {
    for (Cursor cursor : stored) {
      if (!cursor.equals(gate.cursor(cursor.stream()))) {
        views.input(new Input.Begin(cursor, false));
        onCommitted.accept(cursor);
      }
    }
  }

  /** Sends SUBSCRIBE for a stream, from its committed cursor, unless it no longer needs one. */
  private void resubscribe(Session session, StreamId stream) {
    if (session == null || calls.session() != session || !gate.isHeld(stream)) { // Offline, the login does it.
      return;
    }
    Command command = Wire.subscribe(stream, gate.subscribe(stream));
    Runnable answered = () -> {
      session.queue.forget(stream);
      session.paused.remove(stream);
      gate.answered(session.generation(), stream);
    };
    session.request(command, reply -> answered.run(), failure -> {
      if (failure instanceof Refused refused && calls.session() == session) {
        answered.run();
        end(session, stream, refused);
        session.queue.advance();
      }
    });
  }

  /** Subscribes to the streams that the LOGIN could not resume, and leaves those unfollowed since it was sent. */
  void loggedIn(Session session, List<Cursor> resumed) {
    for (Cursor cursor : resumed) {
      if (!gate.wanted(cursor.stream())) {
        session.request(Wire.unsubscribe(cursor.stream()), reply -> {}, failure -> {});
      }
    }
    gate.held().forEach(stream -> resubscribe(session, stream));
  }

  void subscribe(Call<Void> call, StreamId topic, Recovery recovery) {
    List<Call<Void>> waiting = subscribers.computeIfAbsent(topic, t -> new ArrayList<>());
    waiting.add(call);
    call.whenOver(() -> {
      // A call that is still in the list was cancelled. If it was the last, stop following the topic.
      if (subscribers.get(topic) == waiting && waiting.remove(call) && waiting.isEmpty()) {
        unsubscribe(topic, () -> {});
      }
    });
    gate.follow(topic, recovery);
    resubscribe(calls.session(), topic);
  }

  /** Stops following a topic. The gate ignores it from now on, whatever the server answers. */
  void unsubscribe(StreamId topic, Runnable then) {
    gate.unfollow(topic);
    onStreamStopped.run();
    for (Call<Void> call : takeSubscribers(topic)) {
      call.fail(new Refused(Code.CANCELLED, "unsubscribed before the topic began"));
    }
    if (calls.session() == null) {
      then.run();
    } else {
      calls.session().request(Wire.unsubscribe(topic), reply -> then.run(), failure -> then.run());
    }
  }

  private List<Call<Void>> takeSubscribers(StreamId topic) {
    List<Call<Void>> waiting = subscribers.remove(topic);
    return waiting == null ? List.of() : waiting;
  }
}
