package im.holdfast.client;

import im.holdfast.client.HoldfastException.Refused;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.Function;

/** The lists and timelines that are open, each of which is given every input. */
final class LiveViews {
  static final int MAX_OPEN = 256;

  private final Calls calls;
  private final Set<LiveView<?>> open = new LinkedHashSet<>();

  LiveViews(Calls calls) {
    this.calls = calls;
  }

  /** Opens a view once the client is logged in, since its machine is made from the user's ID. */
  <S, H> void open(
      Call<H> call, Function<String, Machine<S>> machine, LiveListener<S> listener, Function<LiveView<S>, H> handle) {
    call.whenOnline(session -> {
      if (open.size() == MAX_OPEN) {
        call.fail(new Refused(Code.RESOURCE_EXHAUSTED, MAX_OPEN + " lists and timelines are open already"));
        return;
      }
      LiveView<S> view = new LiveView<>(calls, machine.apply(session.userId()), listener);
      open.add(view);
      view.open(call, handle.apply(view), () -> open.remove(view));
    });
  }

  boolean isEmpty() {
    return open.isEmpty();
  }

  void input(Input input) {
    open.forEach(view -> view.input(input));
  }
}
