package im.holdfast.client;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** The waits between retries. */
record Backoff(Duration min, Duration max) {
  Backoff {
    if (min.isNegative() || min.isZero() || max.compareTo(min) < 0) {
      throw new IllegalArgumentException("the backoff's minimum must be positive and not above its maximum");
    }
  }

  /** With the defaults: 125 to 250 ms after no earlier failure, then 250 to 500 ms, and so on up to 7.5 to 15 s. */
  Duration after(int failures) {
    double ceiling = Math.min(max.toNanos(), min.toNanos() * Math.pow(2, failures));
    return Duration.ofNanos((long) (ceiling * ThreadLocalRandom.current().nextDouble(0.5, 1)));
  }
}
