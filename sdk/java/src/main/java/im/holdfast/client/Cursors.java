package im.holdfast.client;

/** Compares cursors and seqs, which are unsigned. A null cursor has no epoch, so nothing is before or after it. */
final class Cursors {
  private Cursors() {}

  static boolean sameEpoch(Cursor a, Cursor b) {
    return a != null && b != null && a.epoch().equals(b.epoch());
  }

  /** Whether {@code a} has the epoch of {@code b} and a higher seq. */
  static boolean after(Cursor a, Cursor b) {
    return sameEpoch(a, b) && above(a.seq(), b.seq());
  }

  /** Whether {@code a} has the epoch of {@code b} and is not after it. */
  static boolean within(Cursor a, Cursor b) {
    return sameEpoch(a, b) && !above(a.seq(), b.seq());
  }

  /** Whether two cursors give one seq to different entries. A tag of 0 is not known, and so agrees with any. */
  static boolean conflict(Cursor a, Cursor b) {
    return sameEpoch(a, b) && a.seq() == b.seq() && a.tag() != b.tag() && a.tag() != 0 && b.tag() != 0;
  }

  static boolean above(long seq, long other) {
    return Long.compareUnsigned(seq, other) > 0;
  }

  static long max(long seq, long other) {
    return above(seq, other) ? seq : other;
  }
}
