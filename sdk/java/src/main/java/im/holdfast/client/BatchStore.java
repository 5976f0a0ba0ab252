package im.holdfast.client;

import java.util.List;

/**
 * A {@link Store} that can commit several updates in one transaction. The client then reads up to 1 MiB ahead, and
 * hands it a backlog in batches. A store that also needs events implements {@link BatchEventStore} instead.
 */
public interface BatchStore extends Store {
  /**
   * Applies all the changes and saves the last cursor, or does neither. They are 2 to 256 consecutive entries of one
   * stream, and none is a {@link Change.Begin}. If it throws, the client asks for the cursors as after any failed
   * commit, and then gives as many entries to {@link #commit}, one at a time.
   */
  void commitBatch(List<Update> updates) throws Exception;
}
