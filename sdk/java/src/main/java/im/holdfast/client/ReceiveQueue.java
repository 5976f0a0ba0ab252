package im.holdfast.client;

import im.holdfast.protocol.Command;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.function.Predicate;

/**
 * Holds the frames that one connection has received and the application has yet to see, and decides when to read.
 *
 * <p>Usually it is empty: the next message is requested once the last one is committed. But replies share the socket
 * with deliveries, so while a callback waits for one of the client's futures we must read on, and frames wait here.
 * When the queue is full, the server is asked to pause a stream that keeps sending, and frames that are already on
 * their way are kept. After the reply to that, or past {@code OVERFLOW_LIMIT}, the stream's further frames are
 * discarded, and it is restarted once the application has caught up.
 *
 * <p>For a store that takes batches it also reads on during a commit, until the queue is full.
 */
final class ReceiveQueue {
  /** Judges a frame, and runs {@code done} when the application has finished with it. */
  interface Work {
    void run(Runnable done);
  }

  /** An entry of a stream, which may join a batch. */
  record Entry(Cursor at, Command frame) {}

  private record Item(StreamId stream, int size, Entry entry, Work work) {}

  private static final int LIMIT = 1 << 20;
  private static final int OVERFLOW_LIMIT = 16 * LIMIT; // more than socket buffers commonly have in flight
  // A stream is paused once it has added this many bytes to a full queue. Pausing each of hundreds of short streams
  // would use up the connection's command rate.
  private static final int PAUSE_AFTER = LIMIT / 16;
  private static final int ITEM_OVERHEAD = 400; // about what a decoded frame takes beyond its size on the wire

  private final Connection connection;
  private final Threads threads;
  private final boolean readAhead;
  private final Queue<Item> items = new ArrayDeque<>();
  private final Set<StreamId> discarding = new HashSet<>();
  private final Map<StreamId, Long> excess = new HashMap<>(); // bytes received while full, since the last SUBSCRIBE
  private int size;
  private boolean busy = true; // an item is running, or the store has yet to be read
  private boolean advancing;

  ReceiveQueue(Connection connection, Threads threads, boolean readAhead) {
    this.connection = connection;
    this.threads = threads;
    this.readAhead = readAhead;
  }

  private boolean isFull() {
    return size >= LIMIT;
  }

  /** Counts a delivery, and reports whether its stream has added enough to a full queue to be worth pausing. */
  boolean shouldPause(StreamId stream, int frameSize) {
    boolean unwanted = isFull() || discarding.contains(stream);
    return unwanted && excess.merge(stream, frameSize + (long) ITEM_OVERHEAD, Long::sum) >= PAUSE_AFTER;
  }

  /**
   * Queues a stream's frame; the entry is null for any other kind. If the queue overflows, it starts to discard the
   * stream and queues {@code restart}.
   */
  void add(StreamId stream, int frameSize, Entry entry, Work work, Work restart) {
    if (size >= OVERFLOW_LIMIT) {
      discard(stream, restart);
    } else if (!discarding.contains(stream)) {
      push(stream, frameSize, entry, work);
    }
  }

  /** Discards the stream's further frames, and queues {@code restart} behind those that it has. */
  void discard(StreamId stream, Work restart) {
    if (discarding.add(stream)) {
      push(stream, 0, null, restart);
    }
  }

  /** Queues an ephemeral message, or drops it if the queue is full. */
  void offer(int frameSize, Work work) {
    if (!isFull()) {
      push(null, frameSize, null, work);
    }
  }

  private void push(StreamId stream, int frameSize, Entry entry, Work work) {
    items.add(new Item(stream, frameSize + ITEM_OVERHEAD, entry, work));
    size += frameSize + ITEM_OVERHEAD;
  }

  /** Takes the next frame out of the queue if it is an entry that {@code joins} accepts, and otherwise gives null. */
  Entry takeIf(Predicate<Entry> joins) {
    Item next = items.peek();
    if (next == null || next.entry() == null || !joins.test(next.entry())) {
      return null;
    }
    size -= items.remove().size();
    return next.entry();
  }

  /** Drops the queued frames of a subscription that has been replaced. */
  void forget(StreamId stream) {
    discarding.remove(stream);
    excess.remove(stream);
    items.removeIf(item -> stream.equals(item.stream()));
    size = items.stream().mapToInt(Item::size).sum();
  }

  /** Notes that the store has been read, or that the application has finished with an item. */
  void done() {
    busy = false;
    advance();
  }

  /** Starts the next item unless one is running. Then it resumes reading, unless that must wait for the item. */
  void advance() {
    if (advancing) { // An item that finishes at once calls this again. The loop below goes on, without recursion.
      return;
    }
    advancing = true;
    while (!busy && !items.isEmpty() && !connection.isEnded()) {
      Item item = items.remove();
      size -= item.size();
      busy = true;
      item.work().run(this::done);
    }
    advancing = false;
    if (connection.isPaused() && (!busy || threads.callbackWaits() || readAhead && !isFull())) {
      connection.resume();
    }
  }
}
