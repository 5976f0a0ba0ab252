package im.holdfast.client;

import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import java.time.Duration;
import java.util.concurrent.TimeoutException;

/**
 * Sends each message again under the same ID until it is acknowledged or refused. The sender's own delivery is no
 * acknowledgement: it can come for a message that a failover then loses. A conversation has one message in flight, so
 * that a later one cannot overtake a retry.
 */
final class Sender {
  private final Turns<StreamId> turns = new Turns<>();

  void send(Call<Cursor> call, StreamId to, Command command, boolean hasParent) {
    turns.take(to, call, () -> call.whenOnline(new Send(call, command, hasParent)::attempt));
  }

  private static final class Send {
    final Call<Cursor> call;
    final Command command;
    final boolean hasParent;
    boolean askedForFeature;
    long firstNanos; // of the first attempt that may have stored it
    long firstMillis;

    Send(Call<Cursor> call, Command command, boolean hasParent) {
      this.call = call;
      this.command = command;
      this.hasParent = hasParent;
    }

    void attempt(Session session) {
      if (hasParent && !session.offers(FeatureCommand.FEATURE)) { // Such a server would store it without its parent.
        askForFeature(session);
        return;
      }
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

    /** Asks once, by REFRESH, whether the server has been upgraded since the login. */
    void askForFeature(Session session) {
      if (askedForFeature) {
        call.fail(FeatureCommand.lacking());
        return;
      }
      Runnable answered = () -> {
        askedForFeature = true;
        call.whenOnline(this::attempt);
      };
      session.token((token, e) -> {
        if (session.isOver() || call.isOver()) {
          call.whenOnline(this::attempt);
        } else if (e != null) {
          Refused lacking = FeatureCommand.lacking();
          lacking.addSuppressed(e);
          call.fail(lacking);
        } else {
          session.refresh(token, answered, failure -> call.retry(failure, this::attempt));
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
