package im.holdfast.client;

import im.holdfast.protocol.Command;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.TimeoutException;

/**
 * Sends each message again under the same ID until it is settled. A conversation has one in flight, so that a retry
 * cannot be overtaken.
 */
final class Sender {
  private final Map<StreamId, Queue<Send>> conversations = new HashMap<>(); // each one's first is in flight
  private final Gate gate;
  private final Duration timeout;

  Sender(Settings settings, Gate gate) {
    this.gate = gate;
    this.timeout = settings.timeout();
  }

  void send(Call<Cursor> call, Draft draft, Command command) {
    Queue<Send> queue = conversations.computeIfAbsent(draft.to(), to -> new ArrayDeque<>());
    Send send = new Send(call, draft, command);
    queue.add(send);
    call.whenOver(() -> {
      boolean wasFirst = queue.peek() == send;
      queue.remove(send);
      if (queue.isEmpty()) {
        conversations.remove(draft.to());
      } else if (wasFirst) {
        queue.peek().start();
      }
    });
    if (queue.size() == 1) {
      send.start();
    }
  }

  /** Lets a delivery stand in for an acknowledgement that was lost. */
  void delivered(Session session, Message message, Cursor at) {
    Queue<Send> queue = conversations.get(message.to());
    if (queue != null && queue.peek().draft.id().equals(message.id()) && message.from().equals(session.userId())) {
      queue.peek().shownAt(at, message.sentAt());
    }
  }

  /** Notes that a stream has nothing more to replay. */
  void replayed(Session session, StreamId stream) {
    if (session.replayed.add(stream)) {
      for (Queue<Send> queue : List.copyOf(conversations.values())) {
        if (queue.peek().awaitsReplay) {
          queue.peek().attempt(session);
        }
      }
    }
  }

  private final class Send {
    final Call<Cursor> call;
    final Draft draft;
    final Command command;
    Cursor shown; // where a stream has shown the message
    Instant oldest = Instant.MAX; // a message with its ID from before this is another one
    boolean awaitsReplay;
    long firstNanos; // of the first attempt that may have stored it
    long firstMillis;
    boolean retrying; // that attempt has failed

    Send(Call<Cursor> call, Draft draft, Command command) {
      this.call = call;
      this.draft = draft;
      this.command = command;
    }

    void start() {
      call.whenOnline(this::attempt);
    }

    void attempt(Session session) {
      if (!retrying) {
        firstNanos = System.nanoTime();
        firstMillis = System.currentTimeMillis();
        // Any draft may have been sent before. If our clock is ahead, a send only has to wait for its acknowledgement.
        oldest = Instant.ofEpochMilli(firstMillis).minus(session.dedupeWindow());
      } else if (awaitsReplay || mayBeForgotten(session.dedupeWindow())) {
        awaitReplay(session);
        return;
      }
      call.perform(session, command, reply -> {
        session.progressed();
        call.succeed(Wire.cursor(reply));
      }, failure -> {
        retrying = call.inDoubt();
        if (retrying && shown != null) {
          call.succeed(shown);
        } else {
          call.retry(failure, this::attempt);
        }
      });
    }

    void shownAt(Cursor at, Instant sentAt) {
      if (sentAt.isBefore(oldest)) {
        return;
      }
      shown = at;
      if (retrying) {
        call.succeed(at);
      }
    }

    /** Whether the server may forget the ID before a repeat reaches its store, which gets a tenth of the window. */
    boolean mayBeForgotten(Duration window) {
      // The monotonic clock stands still while a machine sleeps, and the wall clock can be set back.
      long elapsed = Math.max((System.nanoTime() - firstNanos) / 1_000_000, System.currentTimeMillis() - firstMillis);
      return elapsed >= window.toMillis() - window.toMillis() / 10;
    }

    /** A repeat could now be stored twice, so only the replay can settle the send. */
    void awaitReplay(Session session) {
      StreamId stream = draft.to().kind() == StreamId.Kind.USER ? StreamId.user(session.userId()) : draft.to();
      Runnable giveUp = () -> call.fail(new TimeoutException(
          "the server's dedupe window of " + session.dedupeWindow().toSeconds() + " s passed without an answer"));
      if (session.replayed.contains(stream) || !gate.wanted(stream)) {
        giveUp.run();
      } else {
        awaitsReplay = true;
        call.after(timeout, () -> {
          if (session.isOver()) {
            start();
          } else {
            giveUp.run();
          }
        });
      }
    }
  }
}
