package im.holdfast.client;

import java.util.Collection;

/**
 * An application's durable state, together with the cursors that say how much of each stream it reflects. The client
 * calls it from one thread at a time. To stop the client, throw a {@link PermanentException}.
 */
public interface Store {
  /** The last committed cursor of each stream. Asked for each connection and after a failed commit. */
  Collection<Cursor> cursors() throws Exception;

  /**
   * Applies the change and saves the cursor, both or neither. It may throw without knowing which: the client pauses
   * the stream, asks for the cursors and resumes from there.
   */
  void commit(Update update) throws Exception;
}
