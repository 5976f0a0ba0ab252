package im.holdfast.client;

import im.holdfast.protocol.Command;
import java.util.ArrayList;
import java.util.List;

/**
 * What the state machines of the list and the timeline share; sdk/conformance/conversations.md specifies them. They do
 * no I/O, and have one request in flight.
 *
 * <p>A reply may reach less far than the deliveries have. So an input is applied at once, and while a request is in
 * flight is also kept, to be applied again after the reply. Every rule is harmless if repeated.
 *
 * @param <S> what the application sees
 */
abstract class Machine<S> {
  /** Where a page is added. The list grows only towards older conversations. */
  enum Direction { OLDER, NEWER }

  final Limits limits;
  private final List<Input> kept = new ArrayList<>();
  private int keptBytes;
  private boolean overflowed; // too much came to be kept, so the reply is of no use
  private boolean inFlight;

  Machine(Limits limits) {
    this.limits = limits;
  }

  /** Applies an input, and reports whether the state may have changed. */
  final boolean input(Input input) {
    if (inFlight && !overflowed) {
      kept.add(input);
      keptBytes += input.size();
      if (kept.size() > limits.kept() || keptBytes > limits.keptBytes()) {
        overflowed = true;
        kept.clear();
      }
    }
    return isLoaded() && apply(input);
  }

  /** The next command to send, or null if there is none or one is in flight. */
  final Command request() {
    if (inFlight) {
      return null;
    }
    Command command = nextRequest();
    inFlight = command != null;
    return command;
  }

  /** Takes the reply to the request. If that is {@link Wire.Malformed}, it throws and nothing has changed. */
  final void reply(Command reply) {
    if (overflowed) {
      failed();
      return;
    }
    applyReply(reply);
    List<Input> again = List.copyOf(kept);
    endRequest();
    again.forEach(this::apply);
  }

  /** Notes that the request has failed for good, so that what it was for is wanted again. */
  final void failed() {
    wantAgain();
    endRequest();
  }

  private void endRequest() {
    kept.clear();
    keptBytes = 0;
    overflowed = false;
    inFlight = false;
  }

  /** Whether the first reply has been applied. */
  abstract boolean isLoaded();

  abstract S state();

  /** Notes that the application wants another page. */
  abstract void want(Direction direction);

  /** Whether a page that was wanted is still to come. */
  abstract boolean isLoading(Direction direction);

  /** Applies an input to a loaded machine, and reports whether the state may have changed. */
  abstract boolean apply(Input input);

  abstract Command nextRequest();

  abstract void applyReply(Command reply);

  abstract void wantAgain();
}
