package im.holdfast.client;

import java.time.Duration;

/**
 * When the first attempt that may have stored a message began.
 *
 * @param millis by the wall clock
 * @param nanos by the monotonic clock, or null if the attempt was made before a restart
 */
record FirstAttempt(long millis, Long nanos) {
  static FirstAttempt now() {
    return new FirstAttempt(System.currentTimeMillis(), System.nanoTime());
  }

  boolean beforeRestart() {
    return nanos == null;
  }

  /** Its age, which is negative if it was made before a restart and the clock has been set back since. */
  long ageMillis() {
    // Use both clocks: the monotonic one stands still while a machine sleeps, and the wall clock can be set back.
    long byWallClock = System.currentTimeMillis() - millis;
    return beforeRestart() ? byWallClock : Math.max(byWallClock, (System.nanoTime() - nanos) / 1_000_000);
  }

  /** Whether the server still knows the message's ID. It allows a tenth of the window for a repeat to arrive. */
  boolean isWithin(Duration dedupeWindow) {
    long age = ageMillis();
    return age >= 0 && age < dedupeWindow.toMillis() - dedupeWindow.toMillis() / 10;
  }
}
