package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.util.Map;

/**
 * Keeps the records of an {@link Outbox} across restarts; {@link DirectoryOutboxStore} is one. A store belongs to one
 * user, and to one open outbox at a time. A key is a message's ID, which can be any text of up to 128 bytes.
 *
 * <p>The client calls it from one thread at a time. It may block, but must not wait for a call of the client.
 */
public interface OutboxStore {
  /** Gives every record, under its key. It is the first call each time that an outbox opens. */
  Map<String, ByteString> load() throws Exception;

  /** Adds or replaces a record, wholly or not at all, and returns once it would survive a crash. */
  void put(String key, ByteString record) throws Exception;

  /** Removes a record, if it is there. */
  void delete(String key) throws Exception;

  /** Frees what {@link #load} has taken. It is the last call of an outbox whose {@code load} has returned. */
  default void release() throws Exception {}
}
