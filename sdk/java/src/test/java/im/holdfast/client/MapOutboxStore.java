package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.protocol.OutboxRecord;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;

/** An outbox's store in memory, which a test can read, fill and make fail. */
final class MapOutboxStore implements OutboxStore {
  final Map<String, ByteString> records = new ConcurrentHashMap<>();
  final IOException failure = new IOException("disk full");
  volatile Predicate<OutboxRecord> refusesPut = record -> false;
  volatile boolean refusesDelete;

  @Override
  public Map<String, ByteString> load() {
    return Map.copyOf(records);
  }

  @Override
  public void put(String key, ByteString record) throws IOException {
    if (refusesPut.test(OutboxRecord.parseFrom(record))) {
      throw failure;
    }
    records.put(key, record);
  }

  @Override
  public void delete(String key) throws IOException {
    if (refusesDelete) {
      throw failure;
    }
    records.remove(key);
  }

  OutboxRecord get(String key) throws IOException {
    return OutboxRecord.parseFrom(records.get(key));
  }
}
