package im.holdfast.client;

import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Holds the calls of a listener that wait for the callback thread. A notice replaces the waiting one with the same
 * key, so a slow listener gets the latest state and nothing piles up. At the limit, the oldest notice is dropped.
 */
final class Notices<K> {
  private final Threads threads;
  private final int limit;
  private final Map<K, Runnable> waiting = new LinkedHashMap<>(); // guarded by this
  private boolean scheduled; // only the loop uses it

  Notices(Threads threads, int limit) {
    this.threads = threads;
    this.limit = limit;
  }

  void post(K key, Runnable notice) {
    synchronized (this) {
      waiting.put(key, notice);
      if (waiting.size() > limit) {
        takeOldest();
      }
    }
    schedule();
  }

  /** Drops the waiting notice with this key. */
  synchronized void withdraw(K key) {
    waiting.remove(key);
  }

  private synchronized boolean isEmpty() {
    return waiting.isEmpty();
  }

  private synchronized Runnable takeOldest() {
    Iterator<Runnable> oldest = waiting.values().iterator();
    if (!oldest.hasNext()) {
      return () -> {};
    }
    Runnable notice = oldest.next();
    oldest.remove();
    return notice;
  }

  private void schedule() {
    if (!scheduled && !isEmpty()) {
      scheduled = true;
      threads.emit(notices -> notices.takeOldest().run(), this, () -> {
        scheduled = false;
        schedule();
      });
    }
  }
}
