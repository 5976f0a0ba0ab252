package im.holdfast.client;

import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;

/**
 * Runs the calls that share a key one at a time, in the order in which they came, so that a later one cannot overtake
 * a retry. The limit on open calls bounds the queues.
 */
final class Turns<K> {
  private record Turn(Call<?> call, Runnable start) {}

  private final Map<K, Queue<Turn>> queues = new HashMap<>(); // each one's first has started
  private final Queue<Turn> ready = new ArrayDeque<>();
  private boolean starting;

  /** Runs {@code start} once the earlier calls with this key are over, unless this one is over by then. */
  void take(K key, Call<?> call, Runnable start) {
    Queue<Turn> queue = queues.computeIfAbsent(key, k -> new ArrayDeque<>());
    Turn turn = new Turn(call, start);
    queue.add(turn);
    call.whenOver(() -> {
      boolean wasFirst = queue.peek() == turn;
      queue.remove(turn);
      if (queue.isEmpty()) {
        queues.remove(key);
      } else if (wasFirst) {
        start(queue.peek());
      }
    });
    if (queue.size() == 1) {
      start(turn);
    }
  }

  /** Starts a turn. A call that ends at once starts the next, so this loops where it would otherwise recurse. */
  private void start(Turn turn) {
    ready.add(turn);
    if (starting) {
      return;
    }
    starting = true;
    while (!ready.isEmpty()) {
      Turn next = ready.remove();
      if (!next.call().isOver()) {
        next.start().run();
      }
    }
    starting = false;
  }
}
