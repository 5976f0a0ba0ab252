package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.client.OutboxMessage.State;
import im.holdfast.protocol.MessageCommand;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import java.util.function.Predicate;

/**
 * Runs one open {@link Outbox}: it keeps the store in step with the messages, and sends them. Any thread may call
 * {@link #messages} and {@link #close}; the rest belongs to the loop. The store's calls run in the order in which they
 * are made, and nothing here waits for the callback thread, so a callback may wait for the outbox.
 */
final class OutboxQueue {
  private static final int MAX_UNSENT = 1000;
  private static final int MAX_UNSENT_BYTES = 16 << 20;
  private static final int MAX_SENT = 100;

  private final Calls calls;
  private final Turns<StreamId> turns;
  private final Gate gate;
  private final OutboxStore store;
  private final Consumer<List<OutboxMessage>> listener;
  private final Notices<OutboxQueue> notices;
  private final Map<String, OutboxEntry> entries = new LinkedHashMap<>(); // by ID
  private final List<OutboxEntry> sent = new ArrayList<>(); // those of the entries that await their own copy
  private final Call<Void> lifetime; // it ends when the outbox or the client closes
  private long lastPosition;
  private boolean loaded; // only the store's thread uses it
  private volatile List<OutboxMessage> messages;
  private volatile boolean silenced;

  OutboxQueue(
      Calls calls, Turns<StreamId> turns, Gate gate, OutboxStore store, Consumer<List<OutboxMessage>> listener) {
    this.calls = calls;
    this.turns = turns;
    this.gate = gate;
    this.store = store;
    this.listener = listener;
    this.notices = new Notices<>(calls.threads, 1);
    this.lifetime = calls.startInternal();
    lifetime.whenOver(this::stop);
  }

  /** Reads the store, and gives the handle to the call. If the call ends in any other way, the outbox closes. */
  void open(Call<Outbox> call, Outbox handle) {
    call.whenOver(() -> {
      if (call.result() == null) {
        lifetime.cancel();
      }
    });
    calls.threads.useOutboxStore(this::load, (restored, failure) -> {
      if (failure != null) {
        call.fail(failure);
      } else if (!isClosed()) {
        for (OutboxEntry entry : restored) {
          entries.put(entry.id(), entry);
          lastPosition = entry.position();
        }
        publish();
        restored.forEach(this::send);
        call.succeed(handle, this::close);
      }
    });
  }

  private List<OutboxEntry> load() throws Exception {
    Map<String, ByteString> records = store.load();
    loaded = true;
    List<OutboxEntry> restored = new ArrayList<>();
    records.forEach((key, bytes) -> restored.add(OutboxEntry.restore(key, bytes)));
    restored.sort(Comparator.comparingLong(OutboxEntry::position));
    return restored;
  }

  List<OutboxMessage> messages() {
    return messages;
  }

  boolean isClosed() {
    return lifetime.isOver();
  }

  void close() {
    silenced = true;
    calls.threads.post(lifetime::cancel);
  }

  private void stop() {
    entries.values().forEach(OutboxQueue::stopSending);
    calls.threads.useOutboxStore(() -> {
      if (loaded) {
        store.release();
      }
      return null;
    }, (ignored, failure) -> logFailure(failure));
  }

  void add(Call<OutboxMessage> call, MessageCommand message) {
    if (postponed(message.getUuid(), () -> add(call, message))) {
      return;
    }
    Refused refusal = refusalOf(message);
    if (refusal != null) {
      call.fail(refusal);
      return;
    }
    if (entries.containsKey(message.getUuid())) {
      call.succeed(entries.get(message.getUuid()).shown());
      return;
    }
    OutboxEntry entry = OutboxEntry.create(message, nextPosition());
    entries.put(entry.id(), entry);
    entry.busy = true;
    call.setInDoubt(true); // If the client closes now, the message is saved all the same.
    save(entry, failure -> {
      call.setInDoubt(false);
      entry.busy = false;
      if (failure != null) {
        entries.remove(entry.id());
        delete(entry, OutboxQueue::logFailure); // The store may have thrown after it had written.
        call.fail(failure);
        return;
      }
      entry.listed = true;
      publish();
      call.succeed(entry.shown());
      send(entry);
    });
  }

  private Refused refusalOf(MessageCommand message) {
    if (isClosed()) {
      return closedError();
    }
    OutboxEntry listed = entries.get(message.getUuid());
    if (listed != null) {
      return listed.message().equals(message)
          ? null : new Refused(Code.INVALID_ARGUMENT, "the outbox has another message with this ID");
    }
    long bytes = entries.values().stream()
        .filter(entry -> !entry.is(State.SENT)).mapToLong(entry -> entry.message().getSerializedSize()).sum();
    if (entries.size() - sent.size() >= MAX_UNSENT || bytes + message.getSerializedSize() > MAX_UNSENT_BYTES) {
      return new Refused(Code.RESOURCE_EXHAUSTED, "the outbox is full: it holds 1,000 unsent messages and 16 MiB");
    }
    return null;
  }

  void retry(Call<Void> call, String id) {
    if (postponed(id, () -> retry(call, id))) {
      return;
    }
    OutboxEntry entry = find(call, id);
    if (entry == null) {
      return;
    }
    if (!entry.is(State.FAILED)) {
      call.fail(new Refused(Code.FAILED_PRECONDITION, "only a failed message can be retried"));
      return;
    }
    long position = nextPosition();
    entry.busy = true;
    call.setInDoubt(true);
    put(id, entry.encodeRetried(position), failure -> {
      call.setInDoubt(false);
      entry.busy = false;
      if (failure != null) {
        save(entry, OutboxQueue::logFailure); // The store may have thrown after it had written.
        call.fail(failure);
        return;
      }
      entry.markRetried(position);
      publish();
      call.succeed(null);
      send(entry);
    });
  }

  void discard(Call<Void> call, String id) {
    if (postponed(id, () -> discard(call, id))) {
      return;
    }
    OutboxEntry entry = find(call, id);
    if (entry == null) {
      return;
    }
    boolean attempted = entry.sending == null ? entry.firstAttempt() != null : entry.sending.inDoubt();
    if (attempted && !entry.is(State.FAILED)) {
      call.fail(new Refused(Code.FAILED_PRECONDITION, "the message is on its way or has been sent"));
      return;
    }
    stopSending(entry);
    entry.busy = true;
    call.setInDoubt(true);
    delete(entry, failure -> {
      call.setInDoubt(false);
      entry.busy = false;
      if (failure == null) {
        entries.remove(id);
        publish();
        call.succeed(null);
        return;
      }
      if (!entry.is(State.FAILED)) {
        fail(entry, failure, false);
      }
      call.fail(failure);
    });
  }

  /** Whether the message with this ID is busy. If it is, {@code again} runs once the store has answered. */
  private boolean postponed(String id, Runnable again) {
    OutboxEntry entry = entries.get(id);
    if (isClosed() || entry == null || !entry.busy) {
      return false;
    }
    write(() -> null, ignored -> again.run());
    return true;
  }

  /** Gives the listed message with this ID, or else fails the call and gives null. */
  private OutboxEntry find(Call<Void> call, String id) {
    OutboxEntry entry = entries.get(id);
    if (isClosed()) {
      call.fail(closedError());
    } else if (entry == null) {
      call.fail(new Refused(Code.NOT_FOUND, "the outbox has no message with this ID"));
    }
    return call.isOver() ? null : entry;
  }

  /** Gives a message its place in its conversation's queue, unless it has failed or is being discarded. */
  private void send(OutboxEntry entry) {
    if (isClosed() || entry.busy || !entry.is(State.SENDING)) {
      return;
    }
    Send send = new OutboxSend(calls, entry.message(), entry.draft.to(), entry.firstAttempt(), (attempt, done) -> {
      entry.noteAttempt(attempt);
      save(entry, done);
    });
    Call<Cursor> call = send.call;
    entry.sending = call;
    call.whenOver(() -> {
      if (entry.sending != call || calls.isClosed()) { // It was stopped, and the store's record still holds.
        return;
      }
      entry.sending = null;
      if (call.failure() == null) {
        acknowledged(entry, call.result());
      } else {
        fail(entry, call.failure(), call.inDoubt());
      }
    });
    send.start(turns, entry.draft.to());
  }

  private static void stopSending(OutboxEntry entry) {
    Call<Cursor> call = entry.sending;
    entry.sending = null;
    if (call != null) {
      call.cancel();
    }
  }

  private void acknowledged(OutboxEntry entry, Cursor at) {
    delete(entry, OutboxQueue::logFailure);
    if (at == null || Cursors.within(at, gate.cursor(at.stream()))) { // Its own copy is gone, or has come first.
      entries.remove(entry.id());
    } else {
      entry.markSent(at);
      sent.add(entry);
      if (sent.size() > MAX_SENT) {
        entries.remove(sent.remove(0).id());
      }
    }
    publish();
  }

  private void fail(OutboxEntry entry, Throwable cause, boolean inDoubt) {
    entry.markFailed(cause, inDoubt);
    save(entry, OutboxQueue::logFailure);
    publish();
  }

  /** Drops the sent messages that a stream's committed cursor has reached, or has left behind in another epoch. */
  void committed(Cursor cursor) {
    dropSent(entry -> {
      Cursor at = entry.shown().cursor().get();
      return at.stream().equals(cursor.stream()) && !Cursors.after(at, cursor);
    });
  }

  /** Drops the sent messages whose own copy cannot come, provided that the listener has been shown them as sent. */
  void dropUnexpected() {
    dropSent(entry -> entry.reportedSent && !gate.expects(entry.shown().cursor().get().stream()));
  }

  private void dropSent(Predicate<OutboxEntry> done) {
    int before = sent.size();
    for (OutboxEntry entry : List.copyOf(sent)) {
      if (done.test(entry)) {
        sent.remove(entry);
        entries.remove(entry.id());
      }
    }
    if (sent.size() < before) {
      publish();
    }
  }

  private long nextPosition() {
    lastPosition = Math.max(System.currentTimeMillis(), lastPosition + 1);
    return lastPosition;
  }

  private void save(OutboxEntry entry, Consumer<Throwable> done) {
    put(entry.id(), entry.encode(), done);
  }

  private void put(String id, ByteString record, Consumer<Throwable> done) {
    write(() -> {
      store.put(id, record);
      return null;
    }, done);
  }

  private void delete(OutboxEntry entry, Consumer<Throwable> done) {
    write(() -> {
      store.delete(entry.id());
      return null;
    }, done);
  }

  private void write(Callable<Void> change, Consumer<Throwable> done) {
    if (!isClosed()) { // Once the store is released, another outbox may own it.
      calls.threads.useOutboxStore(change, (ignored, failure) -> done.accept(failure));
    }
  }

  private void publish() {
    List<OutboxMessage> latest = entries.values().stream().filter(entry -> entry.listed)
        .sorted(Comparator.comparingLong(OutboxEntry::position)).map(OutboxEntry::shown).collect(Lists.immutable());
    List<OutboxEntry> shownSent = List.copyOf(sent);
    messages = latest;
    notices.post(this, () -> {
      if (!silenced) {
        try {
          listener.accept(latest);
        } finally {
          calls.threads.post(() -> reported(shownSent));
        }
      }
    });
  }

  private void reported(List<OutboxEntry> shownSent) {
    shownSent.forEach(entry -> entry.reportedSent = true);
    dropUnexpected();
  }

  /** Logs a failure that loses nothing, as the message is settled again after a restart. */
  private static void logFailure(Throwable failure) {
    if (failure != null) {
      Log.WARNING.log("The store of the Holdfast outbox has failed", failure);
    }
  }

  private static Refused closedError() {
    return new Refused(Code.CANCELLED, "the outbox is closed");
  }
}
