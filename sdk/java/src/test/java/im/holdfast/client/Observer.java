package im.holdfast.client;

import im.holdfast.client.HoldfastException.Refused;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Listeners that collect what they are told. */
final class Observer {
  private Observer() {}

  /** Collects the states and failures of a list or a timeline. */
  static final class Live<S> implements LiveListener<S> {
    final BlockingQueue<S> states = new LinkedBlockingQueue<>();
    final BlockingQueue<HoldfastException> failures = new LinkedBlockingQueue<>();

    @Override
    public void changed(S state) {
      states.add(state);
    }

    @Override
    public void failed(HoldfastException cause) {
      failures.add(cause);
    }
  }

  /** Collects presence as lines such as "bob online", "bob offline" and "bob PERMISSION_DENIED". */
  static final class Watching implements PresenceListener {
    final BlockingQueue<String> lines = new LinkedBlockingQueue<>();

    @Override
    public void changed(Presence presence) {
      lines.add(presence.userId() + (presence.online() ? " online" : " offline"));
    }

    @Override
    public void ended(String userId, Refused cause) {
      lines.add(userId + " " + cause.code());
    }
  }
}
