package im.holdfast.client;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Keeps the cursor of each update that a handler has accepted. Only the callback thread uses it. */
final class MemoryStore implements Store {
  private final Map<StreamId, Cursor> cursors = new HashMap<>();
  private final UpdateHandler handler;

  MemoryStore(UpdateHandler handler) {
    this.handler = handler;
  }

  @Override
  public Collection<Cursor> cursors() {
    return List.copyOf(cursors.values());
  }

  @Override
  public void commit(Update update) throws Exception {
    handler.handle(update);
    cursors.put(update.cursor().stream(), update.cursor());
  }
}
