package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Assertions;

/** Waits, each with a bound that only a hung test reaches. */
public final class Await {
  static final int SECONDS = 25;

  private Await() {}

  /** The value of a future that must succeed. */
  public static <T> T value(Future<T> future) {
    return Assertions.assertDoesNotThrow(() -> future.get(SECONDS, TimeUnit.SECONDS));
  }

  /** The failure of a future that must fail. */
  public static <E extends Throwable> E failure(Class<E> type, Future<?> future) {
    return assertInstanceOf(type,
        assertThrows(ExecutionException.class, () -> future.get(SECONDS, TimeUnit.SECONDS)).getCause());
  }

  /** The next element of a queue. */
  public static <T> T next(BlockingQueue<T> queue) {
    T element = Assertions.assertDoesNotThrow(() -> queue.poll(SECONDS, TimeUnit.SECONDS));
    assertNotNull(element, "nothing came");
    return element;
  }

  /** Polls a value until it is the expected one. */
  public static <T> void equal(T expected, Callable<T> actual) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(SECONDS);
    T value = actual.call();
    while (!expected.equals(value) && System.nanoTime() < deadline) {
      Thread.sleep(10);
      value = actual.call();
    }
    Assertions.assertEquals(expected, value);
  }

  /** Polls a condition. */
  public static void until(String what, Callable<Boolean> condition) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(SECONDS);
    while (!condition.call()) {
      assertTrue(System.nanoTime() < deadline, "gave up waiting for " + what);
      Thread.sleep(10);
    }
  }
}
