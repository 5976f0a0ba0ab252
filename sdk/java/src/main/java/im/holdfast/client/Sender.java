package im.holdfast.client;

import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.TimeoutException;

/**
 * Sends each message again under the same ID until it is acknowledged or refused. The sender's own delivery is no
 * acknowledgement: it can come for a message that a failover then loses. A conversation has one message in flight, so
 * that a later one cannot overtake a retry.
 */
final class Sender {
  private final Map<StreamId, Queue<Send>> sendQueues = new HashMap<>(); // each one's first is in flight

  void send(Call<Cursor> call, StreamId to, Command command) {
    Queue<Send> queue = sendQueues.computeIfAbsent(to, key -> new ArrayDeque<>());
    Send send = new Send(call, command);
    queue.add(send);
    call.whenOver(() -> {
      boolean wasFirst = queue.peek() == send;
      queue.remove(send);
      if (queue.isEmpty()) {
        sendQueues.remove(to);
      } else if (wasFirst) {
        queue.peek().start();
      }
    });
    if (queue.size() == 1) {
      send.start();
    }
  }

  private static final class Send {
    final Call<Cursor> call;
    final Command command;
    long firstNanos; // of the first attempt that may have stored it
    long firstMillis;

    Send(Call<Cursor> call, Command command) {
      this.call = call;
      this.command = command;
    }

    void start() {
      call.whenOnline(this::attempt);
    }

    void attempt(Session session) {
      if (!call.inDoubt()) {
        firstNanos = System.nanoTime();
        firstMillis = System.currentTimeMillis();
      } else if (dedupeExpired(session.dedupeWindow())) { // A repeat could be stored twice.
        call.fail(new TimeoutException(
            "the server's dedupe window of " + session.dedupeWindow().toSeconds() + " s passed without an answer"));
        return;
      }
      call.perform(session, command, reply -> {
        session.noteProgress();
        call.succeed(Wire.cursor(reply));
      }, failure -> {
        // An internal error can come between the writes to a direct message's two inboxes, so it may be stored.
        if (failure instanceof Refused refused && refused.code() == Code.INTERNAL) {
          call.fail(new OutcomeUnknown(refused));
        } else {
          call.retry(failure, this::attempt);
        }
      });
    }

    /** Whether the server may have forgotten the ID. It allows a tenth of the window for a repeat to arrive. */
    boolean dedupeExpired(Duration window) {
      // Use both clocks: the monotonic one stands still while a machine sleeps, and the wall clock can be set back.
      long elapsed = Math.max((System.nanoTime() - firstNanos) / 1_000_000, System.currentTimeMillis() - firstMillis);
      return elapsed >= window.toMillis() - window.toMillis() / 10;
    }
  }
}
