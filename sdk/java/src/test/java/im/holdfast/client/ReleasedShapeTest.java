package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.reflect.RecordComponent;
import java.util.Arrays;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Pins the released sealed types and records. Programs switch over the first and deconstruct the second, so one more
 * subtype or component breaks them, and the comparison of jars does not notice that.
 */
class ReleasedShapeTest {
  @ParameterizedTest(name = "{0}")
  @CsvSource({
      "Change, Begin Membership Message Unknown",
      "ConnectionState, Closed Connected Connecting Disconnected",
      "HoldfastException, Closed ConnectionLost NotConnected OutcomeUnknown Refused",
      "StreamEvent, Ended Interrupted Live"})
  void aSealedTypeKeepsItsSubtypes(String type, String subtypes) throws ClassNotFoundException {
    assertEquals(subtypes, join(Arrays.stream(load(type).getPermittedSubclasses()).map(Class::getSimpleName).sorted()));
  }

  @ParameterizedTest(name = "{0}")
  @CsvSource({
      "Change$Begin, reason snapshot",
      "Change$Membership, group added removed",
      "Change$Unknown, type data",
      "ConnectionState$Closed, cause",
      "ConnectionState$Connected, userId",
      "ConnectionState$Connecting, ''",
      "ConnectionState$Disconnected, cause retryIn",
      "Cursor, stream epoch seq tag",
      "Draft, to content extra type id",
      "Message, from to content extra type id sentAt",
      "Page, entries more",
      "Page$Entry, change cursor",
      "StreamEvent$Ended, stream cause",
      "StreamEvent$Interrupted, stream cause",
      "StreamEvent$Live, stream",
      "StreamId, kind id",
      "Update, change cursor previous"})
  void aRecordKeepsItsComponents(String type, String components) throws ClassNotFoundException {
    assertEquals(components, join(Arrays.stream(load(type).getRecordComponents()).map(RecordComponent::getName)));
  }

  private static Class<?> load(String name) throws ClassNotFoundException {
    return Class.forName("im.holdfast.client." + name);
  }

  private static String join(Stream<String> names) {
    return String.join(" ", names.toList());
  }
}
