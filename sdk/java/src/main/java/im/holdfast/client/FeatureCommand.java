package im.holdfast.client;

import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * One command of the feature "conversations", sent until it is answered or refused for good. All of them are safe to
 * repeat. It is sent even if the login did not offer the feature, because servers are upgraded under live connections.
 */
final class FeatureCommand {
  static final String FEATURE = "conversations";

  /** How often UNIMPLEMENTED is retried if the login offered the feature, as old and new servers run side by side. */
  private static final int UNIMPLEMENTED_RETRIES = 8;

  private final Call<?> call;
  private final Supplier<Command> command;
  private final boolean hasEffect;
  private final Consumer<Command> onReply;
  private int unimplemented;

  private FeatureCommand(Call<?> call, Supplier<Command> command, boolean hasEffect, Consumer<Command> onReply) {
    this.call = call;
    this.command = command;
    this.hasEffect = hasEffect;
    this.onReply = onReply;
  }

  /** Sends a command that stores nothing. Either the call fails, or {@code onReply} runs while it is still open. */
  static void read(Call<?> call, Command command, Consumer<Command> onReply) {
    read(call, () -> command, onReply);
  }

  /** The same, for a command that is made anew for each try. */
  static void read(Call<?> call, Supplier<Command> command, Consumer<Command> onReply) {
    call.whenOnline(new FeatureCommand(call, command, false, onReply)::attempt);
  }

  /** Sends a command that stores something, and ends the call with its outcome. */
  static void write(Call<Void> call, Command command) {
    call.whenOnline(new FeatureCommand(call, () -> command, true, reply -> call.succeed(null))::attempt);
  }

  static Refused lacking() {
    return new Refused(Code.UNIMPLEMENTED, "the server lacks the feature \"" + FEATURE + "\" and must be upgraded");
  }

  private void attempt(Session session) {
    Consumer<Command> answered = reply -> {
      if (!call.isOver()) {
        onReply.accept(reply);
      }
    };
    if (hasEffect) {
      call.perform(session, command.get(), answered, failure -> failed(session, failure));
    } else {
      session.request(command.get(), answered, failure -> failed(session, failure));
    }
  }

  private void failed(Session session, HoldfastException failure) {
    Code code = failure instanceof Refused refused ? refused.code() : null;
    if (code == Code.INTERNAL && hasEffect) { // It can come between the writes to two streams.
      call.fail(new OutcomeUnknown(failure));
    } else if (code != Code.UNIMPLEMENTED) {
      call.retry(failure, this::attempt);
    } else if (session.offers(FEATURE) && unimplemented++ < UNIMPLEMENTED_RETRIES) {
      call.backOff(this::attempt);
    } else {
      call.fail(lacking());
    }
  }
}
