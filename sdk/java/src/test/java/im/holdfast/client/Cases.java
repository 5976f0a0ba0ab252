package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.lang.reflect.RecordComponent;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** Reads the files of sdk/conformance. */
final class Cases {
  private Cases() {}

  static <T> Stream<T> read(String file, Class<T> type) throws IOException {
    List<T> cases = new ArrayList<>();
    JsonParser.parseString(Files.readString(Path.of("../conformance", file))).getAsJsonArray()
        .forEach(element -> cases.add(decode(element, type)));
    assertFalse(cases.isEmpty());
    return cases.stream();
  }

  /** Decodes an object into a record, and fails on a field that the record lacks. It does not check nested objects. */
  static <T> T decode(JsonElement object, Class<T> type) {
    var known = Arrays.stream(type.getRecordComponents()).map(RecordComponent::getName).toList();
    assertTrue(known.containsAll(object.getAsJsonObject().keySet()), "an unknown field in " + object);
    return new Gson().fromJson(object, type);
  }

  /** Parses {@code STREAM EPOCH SEQ [TAG]}. */
  static Cursor cursor(String text) {
    String[] f = (text + " 0").split(" ");
    return new Cursor(StreamId.parse(f[0]), f[1], Long.parseUnsignedLong(f[2]), Integer.parseUnsignedInt(f[3]));
  }
}
