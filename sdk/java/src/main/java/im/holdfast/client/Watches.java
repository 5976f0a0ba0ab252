package im.holdfast.client;

import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.WatchCommand;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Keeps the users whose presence is watched, and has the server watch them on every connection. One WATCH is in flight
 * at a time, so that the server sees additions and removals in the order of the calls.
 */
final class Watches {
  private static final int MAX_PER_COMMAND = 200;
  private static final String STREAM_PREFIX = "presence:";

  private static final class Watch {
    Presence reported; // null before the first
    boolean alone; // its batch was refused, so it is sent by itself to find the user that the server objects to
    int failures; // since the last PRESENCE
    Runnable cancelRetry = () -> {};
  }

  private final Calls calls;
  private final PresenceListener listener;
  private final Notices<String> notices;
  private final Turns<Watches> turns = new Turns<>();
  private final Map<String, Watch> watched = new LinkedHashMap<>();
  private final Set<String> due = new LinkedHashSet<>(); // watched users who must be sent to the server again
  private boolean restoring;

  Watches(Calls calls, PresenceListener listener) {
    this.calls = calls;
    this.listener = listener;
    this.notices = new Notices<>(calls.threads, 2 * Session.MAX_STREAMS); // for watches, and as many that have ended
  }

  /** Whether a frame is about presence. Such a frame must not reach the gate, which knows no stream of that kind. */
  static boolean concerns(Command frame) {
    return frame.getType() == CommandType.PRESENCE || frame.getCursor().getStream().startsWith(STREAM_PREFIX);
  }

  /** Checks the users of a call, and gives them without repeats. Any thread may call it. */
  static List<String> check(Collection<String> users) {
    List<String> distinct = users.stream().map(user -> Text.checkId("the user's ID", user)).distinct()
        .collect(Lists.immutable());
    if (distinct.isEmpty() || distinct.size() > MAX_PER_COMMAND) {
      throw new IllegalArgumentException("a call must name from 1 to " + MAX_PER_COMMAND + " users");
    }
    return distinct;
  }

  void watch(Call<Void> call, List<String> users) {
    turns.take(this, call, () -> {
      if (watched.size() + unwatched(users).size() > Session.MAX_STREAMS) {
        call.fail(new Refused(Code.RESOURCE_EXHAUSTED, "at most " + Session.MAX_STREAMS + " users can be watched"));
        return;
      }
      call.whenOver(() -> {
        if (call.failure() == null && !unwatched(users).isEmpty()) { // Cancelled, but the server may have added them.
          Call<Void> undo = calls.startInternal();
          turns.take(this, undo, () -> remove(undo, unwatched(users)));
        }
      });
      FeatureCommand.read(call, add(users), reply -> {
        users.forEach(user -> watched.computeIfAbsent(user, u -> new Watch()));
        call.succeed(null);
      });
    });
  }

  void unwatch(Call<Void> call, List<String> users) {
    turns.take(this, call, () -> {
      for (String user : users) {
        forget(user);
        notices.withdraw(user);
      }
      remove(call, users);
    });
  }

  /** Tells the server of users who are no longer watched. The call cannot fail, as their frames are now ignored. */
  private void remove(Call<Void> call, List<String> users) {
    if (calls.session() == null || users.isEmpty()) {
      call.succeed(null);
      return;
    }
    Command command = Wire.command(CommandType.WATCH, WatchCommand.newBuilder().addAllRemove(users));
    calls.session().request(command, reply -> call.succeed(null), failure -> {
      if (failure instanceof Refused refused && refused.code() == Code.UNAVAILABLE) {
        call.backOff(session -> remove(call, users));
      } else {
        call.succeed(null);
      }
    });
  }

  void loggedIn() {
    watched.values().forEach(watch -> watch.alone = false);
    due.addAll(watched.keySet());
    restore();
  }

  /** Takes a frame that {@link #concerns} presence. BEGIN and LIVE, which an older gateway sends, are ignored. */
  void receive(Command frame) {
    if (frame.getType() == CommandType.PRESENCE) {
      report(ConversationWire.presence(frame));
    } else if (frame.getType() == CommandType.END) {
      String user = frame.getCursor().getStream().substring(STREAM_PREFIX.length());
      Refused cause = Wire.refusal(frame);
      // INVALID_ARGUMENT is temporary too: it comes from a server that is too old to know the stream's name.
      if (cause.code() == Code.INVALID_ARGUMENT || cause.code() == Code.INTERNAL || cause.code() == Code.UNAVAILABLE) {
        restoreLater(user);
      } else {
        end(user, cause);
      }
    }
  }

  private void report(Presence presence) {
    Watch watch = watched.get(presence.userId());
    if (watch != null) {
      watch.failures = 0;
      if (!presence.equals(watch.reported)) {
        watch.reported = presence;
        notices.post(presence.userId(), () -> listener.changed(presence));
      }
    }
  }

  private void end(String user, Refused cause) {
    if (forget(user)) {
      notices.post(user, () -> listener.ended(user, cause));
    }
  }

  private boolean forget(String user) {
    due.remove(user);
    Watch watch = watched.remove(user);
    if (watch != null) {
      watch.cancelRetry.run();
    }
    return watch != null;
  }

  private void restoreLater(String user) {
    Watch watch = watched.get(user);
    if (watch != null && calls.session() != null) { // Offline, the login does it.
      watch.cancelRetry.run();
      watch.cancelRetry = calls.session().after(calls.backoff.after(watch.failures++), () -> {
        due.add(user);
        restore();
      });
    }
  }

  /** Sends the users who are due, one command after another. */
  private void restore() {
    if (!restoring && !due.isEmpty() && !calls.isClosed()) {
      restoring = true;
      Call<Void> call = calls.startInternal();
      call.whenOver(() -> calls.threads.post(() -> {
        restoring = false;
        restore();
      }));
      turns.take(this, call, () -> restoreBatch(call));
    }
  }

  private void restoreBatch(Call<Void> call) {
    List<String> users = due.stream().filter(user -> watched.get(user).alone).limit(1).collect(Lists.immutable());
    List<String> batch = users.isEmpty() ? due.stream().limit(MAX_PER_COMMAND).collect(Lists.immutable()) : users;
    if (batch.isEmpty()) {
      call.succeed(null);
      return;
    }
    batch.forEach(due::remove);
    call.whenOver(() -> {
      if (call.failure() instanceof Refused refused) {
        refused(batch, refused);
      }
    });
    FeatureCommand.read(call, add(batch), reply -> {
      batch.forEach(due::remove); // If this was a repeat on a new connection, the login has made them due again.
      call.succeed(null);
    });
  }

  private void refused(List<String> batch, Refused cause) {
    for (String user : batch) {
      if (cause.code() == Code.INTERNAL) {
        restoreLater(user);
      } else if (batch.size() == 1) {
        end(user, cause);
      } else if (watched.containsKey(user)) {
        watched.get(user).alone = true;
        due.add(user);
      }
    }
  }

  private List<String> unwatched(List<String> users) {
    return users.stream().filter(user -> !watched.containsKey(user)).collect(Lists.immutable());
  }

  private static Command add(List<String> users) {
    return Wire.command(CommandType.WATCH, WatchCommand.newBuilder().addAllAdd(users));
  }
}
