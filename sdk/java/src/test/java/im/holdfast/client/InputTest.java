package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests what needs no server: the checks of input, and the arithmetic of delays. No client here dials. */
class InputTest {
  private final HoldfastClient.Builder builder = HoldfastClient.builder("wss://chat.example.com/path?query");

  @ParameterizedTest
  @ValueSource(strings = {"", "secret", "http://secret", "ws://", "ws://secret:99999", "ws://a b/secret", "ws://h#f"})
  void aBadUrlIsRefusedAndNotRepeated(String url) {
    String message = assertThrows(IllegalArgumentException.class, () -> HoldfastClient.builder(url)).getMessage();
    assertTrue(message.startsWith("the URL must have the form"), message);
    assertFalse(message.contains("secret"), message);
  }

  @Test
  void badConversationArgumentsAreRefused() {
    ConversationId bob = ConversationId.user("bob");
    Cursor at = new Cursor(StreamId.user("alice"), "e1", 1, 0);
    List<String> crowd = IntStream.rangeClosed(0, 200).mapToObj(i -> "u" + i).toList();
    try (HoldfastClient client = builder.token("t").build()) {
      Conversations conversations = client.conversations();
      List<Executable> calls = List.of(
          () -> new ConversationId("topic:prices"),
          () -> new ConversationId("user:"),
          () -> new MessageRef("bob", ""),
          () -> ConversationQuery.only(List.of()),
          () -> ConversationQuery.only(crowd.stream().map(ConversationId::user).toList()),
          () -> ConversationQuery.firstPage().withLimit(-1),
          () -> MessageQuery.before(0),
          () -> conversations.openList(201, state -> {}),
          () -> conversations.openTimeline(bob, 0, state -> {}),
          () -> conversations.react(bob, at, "x".repeat(65)),
          () -> conversations.edit(bob, at, "\ud83d", ByteString.EMPTY),
          () -> conversations.leave(bob),
          () -> conversations.members(ConversationId.SYSTEM, 0, ""),
          () -> client.reply(Draft.of(StreamId.topic("prices"), "1"), new MessageRef("bob", "m1")),
          () -> client.watch(crowd),
          () -> client.unwatch(List.of("")));
      for (int i = 0; i < calls.size(); i++) {
        assertThrows(IllegalArgumentException.class, calls.get(i), "call " + i);
      }
    }
  }

  @Test
  void idsSortByTheirUtf8Bytes() {
    List<String> sorted = List.of("", "a", "ab", "é", "Ａ", "😀", "😀a", "😁");
    assertEquals(sorted, sorted.stream().sorted(Comparator.reverseOrder()).sorted(Text::compareUtf8).toList());
  }

  @Test
  void badSettingsAreRefused() {
    assertThrows(IllegalStateException.class, builder::build);
    assertThrows(IllegalArgumentException.class, () -> builder.deviceId(""));
    assertThrows(IllegalArgumentException.class, () -> builder.header("X", "a\r\nb"));
    assertThrows(IllegalArgumentException.class, () -> builder.header("Sec-WebSocket-Key", "a"));
    assertThrows(IllegalArgumentException.class, () -> builder.timeout(Duration.ZERO));
    assertThrows(IllegalArgumentException.class, () -> builder.maxCalls(0));
    assertThrows(IllegalArgumentException.class, () -> builder.backoff(Duration.ofSeconds(2), Duration.ofSeconds(1)));
    builder.token("t").onUpdate(update -> {}).store(new MemoryStore(update -> {}));
    assertThrows(IllegalStateException.class, builder::build);
  }

  @Test
  void badArgumentsAreRefused() {
    HoldfastClient client = builder.token("t").build();
    client.close();
    Await.value(client.closed());
    assertThrows(IllegalArgumentException.class, () -> client.call(3, ByteString.EMPTY));
    assertThrows(IllegalArgumentException.class, () -> client.history(StreamId.user("a"), 0, -1));
    assertThrows(IllegalArgumentException.class, () -> client.send(StreamId.user("a"), "half \ud83d"));
    assertThrows(IllegalArgumentException.class, () -> client.subscribe("", Recovery.REPLAY));
  }

  @ParameterizedTest
  @ValueSource(strings = {"alice", "user:", "room:a", "user:a\nb", "user:a\u0085", "user:\ud83d"})
  void aBadStreamNameIsRefused(String name) {
    assertThrows(IllegalArgumentException.class, () -> StreamId.parse(name));
  }

  @Test
  void idsAreMeasuredInBytesAndOtherwiseFree() {
    assertEquals(StreamId.topic("a: {b} 🙂"), StreamId.parse("topic:a: {b} 🙂"));
    assertEquals("group:" + "é".repeat(64), StreamId.group("é".repeat(64)).toString());
    assertThrows(IllegalArgumentException.class, () -> StreamId.group("é".repeat(65)));
  }

  @ParameterizedTest
  @CsvSource({"0, 125, 250", "1, 250, 500", "6, 7500, 15000", "2147483647, 7500, 15000"})
  void theBackoffDoublesUpToItsMaximum(int failures, long least, long most) {
    long millis = new Backoff(Duration.ofMillis(250), Duration.ofSeconds(15)).after(failures).toMillis();
    assertTrue(least <= millis && millis <= most, millis + " ms");
  }

  @ParameterizedTest
  @CsvSource({"3600000, PT45M", "100, PT1S", "-5, PT30S", "9223372036854775807, P365D"})
  void aTokenIsRefreshedAtThreeQuartersOfItsLife(long millisLeft, Duration delay) {
    assertEquals(delay, Session.refreshDelay(millisLeft));
  }
}
