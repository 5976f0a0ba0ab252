package im.holdfast.client;

import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.MessageCommand;
import java.util.concurrent.TimeoutException;

/**
 * Sends one message again under the same ID until it is acknowledged or refused. The sender's own delivery is no
 * acknowledgement: it can come for a message that a failover then loses.
 */
class Send {
  final Call<Cursor> call;
  final MessageCommand message;
  FirstAttempt first; // it counts only while the call is in doubt
  private boolean askedForFeature;

  Send(Call<Cursor> call, MessageCommand message) {
    this.call = call;
    this.message = message;
  }

  /** Starts after the earlier messages to this address have ended, so that it cannot overtake a retry of theirs. */
  final void start(Turns<StreamId> turns, StreamId to) {
    turns.take(to, call, () -> call.whenOnline(this::attempt));
  }

  final void attempt(Session session) {
    if (message.hasReplyTo() && !session.offers(FeatureCommand.FEATURE)) {
      askForFeature(session); // Such a server would store it without its parent.
    } else if (call.inDoubt()) {
      repeat(session);
    } else {
      first = FirstAttempt.now();
      begin(session);
    }
  }

  /** Sends a message that no earlier attempt may have stored. */
  void begin(Session session) {
    write(session);
  }

  /** Sends a message that an earlier attempt may have stored, unless it could then be stored twice. */
  void repeat(Session session) {
    if (first.isWithin(session.dedupeWindow())) {
      write(session);
    } else {
      call.fail(new TimeoutException(
          "the server's dedupe window of " + session.dedupeWindow().getSeconds() + " s passed without an answer"));
    }
  }

  final void write(Session session) {
    call.perform(session, Wire.command(CommandType.MESSAGE, message.toBuilder()), reply -> {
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
  private void askForFeature(Session session) {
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
}
