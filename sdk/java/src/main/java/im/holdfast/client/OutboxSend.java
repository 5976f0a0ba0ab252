package im.holdfast.client;

import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConfirmCommand;
import im.holdfast.protocol.ConfirmReply;
import im.holdfast.protocol.MessageCommand;
import java.util.function.Consumer;

/**
 * Sends a message of the outbox. Unlike a plain send, it saves the time before the first attempt, and asks the server
 * with CONFIRM where a repeat might be stored twice. The call's result is null if the server names no cursor.
 */
final class OutboxSend extends Send {
  /** Saves the time of the first attempt in the store, and then gives {@code done} the failure or null. */
  interface Journal {
    void save(FirstAttempt attempt, Consumer<Throwable> done);
  }

  private final Calls calls;
  private final StreamId to;
  private final Journal journal;
  private Call<Void> asking; // the latest CONFIRM
  private boolean cannotTell; // its answer, which holds for the next attempt only

  /** The earlier attempt is null if there has been none that may have stored the message. */
  OutboxSend(Calls calls, MessageCommand message, StreamId to, FirstAttempt earlier, Journal journal) {
    super(calls.startInternal(), message);
    this.calls = calls;
    this.to = to;
    this.journal = journal;
    first = earlier;
    call.setInDoubt(earlier != null);
    call.whenOver(() -> {
      if (asking != null) {
        asking.cancel();
      }
    });
  }

  @Override
  void begin(Session session) {
    journal.save(first, failure -> {
      if (failure != null) {
        call.fail(failure);
      } else if (session.isOver()) {
        call.whenOnline(this::attempt);
      } else if (!call.isOver()) {
        write(session);
      }
    });
  }

  @Override
  void repeat(Session session) {
    boolean recent = !first.beforeRestart() && first.isWithin(session.dedupeWindow());
    if (recent || cannotTell || to.kind() == StreamId.Kind.TOPIC) {
      cannotTell = false;
      super.repeat(session);
    } else {
      confirm();
    }
  }

  private void confirm() {
    Call<Void> question = calls.startInternal();
    asking = question;
    question.whenOver(() -> {
      if (question.failure() != null) { // Whatever the refusal, going by the clock is safe.
        cannotTell = true;
        call.whenOnline(this::attempt);
      }
    });
    FeatureCommand.read(question, this::confirmCommand, reply -> {
      ConfirmReply answer = Wire.parse(ConfirmReply.parser(), reply.getData());
      Cursor cursor = answer.hasCursor() ? Wire.cursor(answer.getCursor()) : null;
      question.succeed(null);
      if (answer.getStored()) {
        calls.session().noteProgress();
        call.succeed(cursor);
      } else {
        call.setInDoubt(false);
        call.whenOnline(this::attempt);
      }
    });
  }

  private Command confirmCommand() {
    long age = first.ageMillis();
    // If the clock was set back, the attempt may be of any age, so ask about all that history ever had.
    return Wire.command(CommandType.CONFIRM, ConfirmCommand.newBuilder().setConversation(to.toString())
        .setUuid(message.getUuid()).setAgeMs(age < 0 ? System.currentTimeMillis() : age));
  }
}
