package im.holdfast.client;

import java.util.List;

/**
 * A run of a stream's past entries.
 *
 * @param entries newest first
 * @param more whether there are older ones: ask again before the last entry's seq
 */
public record Page(List<Entry> entries, boolean more) {
  /** A past entry. Its change is never a {@link Change.Begin}. */
  public record Entry(Change change, Cursor cursor) {}
}
