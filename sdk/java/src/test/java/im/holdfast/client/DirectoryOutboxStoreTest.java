package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DirectoryOutboxStoreTest {
  private static final ByteString RECORD = ByteString.copyFromUtf8("record");
  private static final String FILE_OF_A = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb.outbox";

  @TempDir
  Path root;

  private static Map<String, ByteString> read(Path directory) throws IOException {
    DirectoryOutboxStore store = new DirectoryOutboxStore(directory);
    Map<String, ByteString> records = store.load();
    store.release();
    return records;
  }

  private static List<String> names(Path directory) throws IOException {
    try (Stream<Path> files = Files.list(directory)) {
      return files.map(file -> file.getFileName().toString()).sorted().toList();
    }
  }

  @Test
  void anyTextIsAKeyAndStaysInTheDirectory() throws IOException {
    Path directory = root.resolve("outbox");
    DirectoryOutboxStore store = new DirectoryOutboxStore(directory);
    assertEquals(Map.of(), store.load());
    Map<String, ByteString> want = new HashMap<>();
    for (String key : List.of("../up", "a/b", "..", "A", "a", "CON", "outbox.lock", "🙂".repeat(32))) {
      store.put(key, RECORD);
      want.put(key, ByteString.copyFromUtf8(key));
      store.put(key, want.get(key));
    }
    store.delete("A");
    store.delete("never there");
    want.remove("A");
    store.release();
    assertEquals(want, read(directory));
    assertEquals(List.of("outbox"), names(root));
  }

  @Test
  void theFormatIsFixedAndOtherFilesAreNoRecords() throws IOException {
    Files.write(root.resolve(FILE_OF_A), HexFormat.of().parseHex("a01ac811" + "00000001" + "61" + "7265636f7264"));
    Files.writeString(root.resolve(FILE_OF_A + "123.tmp"), "cut sh");
    Files.writeString(root.resolve("notes.tmp"), "someone else's");
    Files.createDirectory(root.resolve("other.outbox"));
    assertEquals(Map.of("a", RECORD), read(root));
    assertEquals(List.of(FILE_OF_A, "notes.tmp", "other.outbox", "outbox.lock"), names(root));
  }

  @Test
  void aDamagedFileIsNamedAndKept() throws IOException {
    DirectoryOutboxStore store = new DirectoryOutboxStore(root);
    store.put("a", RECORD);
    Path file = root.resolve(FILE_OF_A);
    byte[] whole = Files.readAllBytes(file);
    for (int length : new int[] {0, 8, whole.length - 1}) {
      Files.write(file, Arrays.copyOf(whole, length));
      assertTrue(assertThrows(IOException.class, store::load).getMessage().contains(FILE_OF_A + " is damaged"));
      assertEquals(length, Files.size(file));
    }
  }

  @Test
  void oneOutboxOwnsTheDirectory() throws IOException {
    DirectoryOutboxStore store = new DirectoryOutboxStore(root);
    store.load();
    IOException refusal = assertThrows(IOException.class, () -> read(root.resolve(".")));
    assertTrue(refusal.getMessage().startsWith("another outbox"));
    store.release();
    assertEquals(Map.of(), read(root));
  }
}
