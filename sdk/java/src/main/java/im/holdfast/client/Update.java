package im.holdfast.client;

import java.util.Optional;

/**
 * One step of a stream, for the application to commit.
 *
 * @param cursor where the stream stands once the change is committed
 * @param previous where it stood before; a {@link Store} that finds another cursor there is racing a second process
 */
public record Update(Change change, Cursor cursor, Optional<Cursor> previous) {
  /**
   * Whether this is a {@link Change.Begin} after entries that the application lacks, and that no snapshot covers.
   * State that is built by adding up entries would be incomplete. It can be so for any reason, also {@code FRESH}.
   */
  public boolean truncated() {
    // This is the protocol's Begin.truncated, derived so that it also holds with a server that lacks the field.
    return change instanceof Change.Begin begin && !begin.snapshot().isPresent() && cursor.seq() != 0;
  }
}
