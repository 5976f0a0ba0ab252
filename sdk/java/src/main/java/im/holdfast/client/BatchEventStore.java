package im.holdfast.client;

import java.util.List;
import java.util.Map;

/** An {@link EventStore} that can commit several updates, with their events, in one transaction. */
public interface BatchEventStore extends EventStore {
  /**
   * Follows the rules of {@link BatchStore#commitBatch}.
   *
   * @param events the event of each update that has one, under the update's cursor
   */
  void commitBatch(List<Update> updates, Map<Cursor, Event> events) throws Exception;
}
