package im.holdfast.client;

import java.util.Objects;

/**
 * A position in a stream. A {@link Store} keeps all four components.
 *
 * @param epoch changes when the stream is lost or deleted and starts again; seqs of different epochs are unrelated
 * @param seq numbers the entries from 1 without holes, and 0 is before the first; unsigned
 * @param tag tells this entry from another that got the same seq after the server's store lost recent writes
 */
public record Cursor(StreamId stream, String epoch, long seq, int tag) {
  /** Throws {@link IllegalArgumentException} if the epoch is empty. */
  public Cursor {
    Objects.requireNonNull(stream, "stream");
    if (Objects.requireNonNull(epoch, "epoch").isEmpty()) {
      throw new IllegalArgumentException("the cursor's epoch is empty");
    }
  }
}
