package im.holdfast.client;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** What one transaction of the store takes: a BEGIN, an entry, or a batch of one stream's consecutive entries. */
final class Commit {
  private static final int MAX_ENTRIES = 256;
  private static final int MAX_BYTES = 1 << 20;

  private final List<Update> updates = new ArrayList<>();
  private final List<Input> inputs = new ArrayList<>();
  private final Map<Cursor, Event> events = new LinkedHashMap<>();
  private Cursor cursor;
  private int bytes;

  /** Starts from the stream's committed cursor, which may be null. */
  Commit(Cursor previous) {
    cursor = previous;
  }

  static boolean takesBatches(Store store) {
    return store instanceof BatchStore || store instanceof BatchEventStore;
  }

  /** Whether the store takes this stream in batches. A {@link BatchStore} has no way to get a batch's events. */
  static boolean takesBatches(Store store, StreamId stream) {
    boolean needsEvents = store instanceof EventStore && stream.kind() != StreamId.Kind.TOPIC;
    return store instanceof BatchEventStore || store instanceof BatchStore && !needsEvents;
  }

  /** Adds a change of this many bytes. Its input is for the lists and timelines, and may be null. */
  Commit add(Cursor at, Change change, Input input, int size) {
    updates.add(new Update(change, at, Optional.ofNullable(cursor)));
    cursor = at;
    bytes += size;
    if (input != null) {
      inputs.add(input);
    }
    if (input instanceof Input.Deliver entry && entry.event() != null) {
      events.put(at, entry.event());
    }
    return this;
  }

  boolean isFull() {
    return updates.size() >= MAX_ENTRIES || bytes >= MAX_BYTES;
  }

  boolean isBegin() {
    return updates.get(0).change() instanceof Change.Begin;
  }

  int size() {
    return updates.size();
  }

  /** Where the stream stands once this is committed. */
  Cursor cursor() {
    return cursor;
  }

  List<Input> inputs() {
    return inputs;
  }

  Collection<Event> events() {
    return events.values();
  }

  /** Calls the method of the store that fits. It runs on the callback thread. */
  void applyTo(Store store) throws Exception {
    if (size() > 1 && store instanceof BatchEventStore batches) {
      batches.commitBatch(Collections.unmodifiableList(updates), Collections.unmodifiableMap(events));
    } else if (size() > 1) {
      ((BatchStore) store).commitBatch(Collections.unmodifiableList(updates));
    } else if (!events.isEmpty() && store instanceof EventStore eventStore) {
      eventStore.commitEvent(updates.get(0), events.get(cursor));
    } else {
      store.commit(updates.get(0));
    }
  }
}
