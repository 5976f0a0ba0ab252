package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConversationsCommand;
import im.holdfast.protocol.ConversationsReply;
import im.holdfast.protocol.HistoryReply;
import im.holdfast.protocol.MessagesCommand;
import java.io.IOException;
import java.util.List;
import java.util.function.BiFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** Runs the cases of the live list and timeline in sdk/conformance, whose conversations.md gives their format. */
class LiveConformanceTest {
  record Case(String name, int pageSize, String conversation, String around, JsonElement limits, JsonArray steps) {}

  record Step(String action, JsonElement entry, String at, BeginReason reason, String stream, String expect,
      JsonArray rows, int totalUnread, String inboxAsOf, JsonArray entries, boolean more, boolean moreNewer,
      List<String> seen, int badge, boolean older, boolean newer) {}

  record View(List<String> seen, int badge, boolean more, boolean older, boolean newer) {}

  @TestFactory
  Stream<DynamicTest> list() throws IOException {
    return run("list.json", (c, limits) -> new ListMachine("alice", c.pageSize(), limits));
  }

  @TestFactory
  Stream<DynamicTest> timeline() throws IOException {
    return run("timeline.json", (c, limits) -> new TimelineMachine("alice", new ConversationId(c.conversation()),
        c.pageSize(), c.around() == null ? null : ref(c.around()), limits));
  }

  private static Stream<DynamicTest> run(String file, BiFunction<Case, Limits, Machine<?>> make) throws IOException {
    return Cases.read(file, Case.class).map(c -> dynamicTest(c.name(), () -> {
      Machine<?> machine = make.apply(c, limits(c.limits()));
      for (int i = 0; i < c.steps().size(); i++) {
        JsonObject fields = c.steps().get(i).getAsJsonObject();
        fields.add("action", fields.remove("do")); // A keyword cannot name a component.
        run(machine, Cases.decode(fields, Step.class), c.name() + ", step " + (i + 1));
      }
    }));
  }

  private static void run(Machine<?> machine, Step step, String where) {
    switch (step.action()) {
      case "deliver" -> {
        Command frame = CaseFrames.entry(step.entry());
        input(machine, Input.Deliver.of(Wire.cursor(frame), frame), where);
      }
      case "begin" ->
          input(machine, new Input.Begin(Cases.cursor(step.at()), step.reason().equals(BeginReason.FRESH)), where);
      case "end" -> input(machine, new Input.End(StreamId.parse(step.stream())), where);
      case "more", "older" -> machine.want(Machine.Direction.OLDER);
      case "newer" -> machine.want(Machine.Direction.NEWER);
      case "request" -> assertEquals(step.expect(), format(machine.request()), where);
      case "reply" -> machine.reply(machine instanceof ListMachine ? listReply(step) : timelineReply(step));
      case "failed" -> machine.failed();
      case "see" -> {
        List<String> seen = step.seen() == null ? List.of() : step.seen();
        View want = new View(seen, step.badge(), step.more(), step.older(), step.newer());
        assertEquals(want, view(machine.state()), where);
      }
      default -> throw new AssertionError("unknown step " + step.action());
    }
  }

  /** Gives an input, and checks that the machine reports a change, as the listener is told of no other. */
  private static void input(Machine<?> machine, Input input, String where) {
    Object before = machine.state();
    if (!machine.input(input)) {
      assertEquals(before, machine.state(), where);
    }
  }

  private static Limits limits(JsonElement json) {
    Limits real = Limits.DEFAULT;
    Limits set = json == null ? real : Cases.decode(json, Limits.class);
    return new Limits(or(set.rows(), real.rows()), or(set.batch(), real.batch()), or(set.kept(), real.kept()),
        or(set.keptBytes(), real.keptBytes()), or(set.messages(), real.messages()),
        or(set.messageBytes(), real.messageBytes()));
  }

  private static int or(int value, int fallback) {
    return value == 0 ? fallback : value;
  }

  private static MessageRef ref(String text) {
    String[] parts = text.split("/", 2);
    return new MessageRef(parts[0], parts[1]);
  }

  private static Command listReply(Step step) {
    return Wire.command(CommandType.CONVERSATIONS, ConversationsReply.newBuilder()
        .addAllConversations(elements(step.rows()).map(CaseFrames::row).toList()).setTotalUnread(step.totalUnread())
        .setInboxAsOf(CaseFrames.cursor(step.inboxAsOf())).setNextPageToken(step.more() ? "next" : ""));
  }

  private static Command timelineReply(Step step) {
    return Wire.command(CommandType.MESSAGES, HistoryReply.newBuilder()
        .addAllEntries(elements(step.entries()).map(CaseFrames::entry).toList())
        .setMore(step.more()).setMoreNewer(step.moreNewer()));
  }

  private static Stream<JsonElement> elements(JsonArray array) {
    return array == null ? Stream.empty() : array.asList().stream();
  }

  private static String format(Command request) {
    if (request == null) {
      return "none";
    }
    if (request.getType() == CommandType.CONVERSATIONS) {
      var c = Wire.parse(ConversationsCommand.parser(), request.getData());
      return (when(c.getLimit() != 0, "limit=" + c.getLimit())
          + when(c.getOnlyCount() != 0, "only=" + String.join(",", c.getOnlyList()))
          + when(c.getExceptCount() != 0, "except=" + String.join(",", c.getExceptList()))).trim();
    }
    var c = Wire.parse(MessagesCommand.parser(), request.getData());
    return (when(c.getLimit() != 0, "limit=" + c.getLimit())
        + when(c.getBeforeSeq() != 0, "before=" + Long.toUnsignedString(c.getBeforeSeq()))
        + when(c.hasAfterSeq(), "after=" + Long.toUnsignedString(c.getAfterSeq()))
        + when(c.hasAround(), "around=" + c.getAround().getSenderId() + "/" + c.getAround().getUuid())).trim();
  }

  private static View view(Object state) {
    if (state instanceof ConversationList.State list) {
      List<String> rows = list.rows().stream().map(LiveConformanceTest::format).toList();
      return new View(rows, list.totalUnread(), list.hasMore(), false, false);
    }
    Timeline.State timeline = (Timeline.State) state;
    List<String> messages = timeline.messages().stream().map(LiveConformanceTest::format).toList();
    return new View(messages, 0, false, timeline.hasOlder(), timeline.hasNewer());
  }

  private static String format(Conversation row) {
    return row.id() + " unread=" + row.unread() + " read=" + Long.toUnsignedString(row.readSeq())
        + when(row.peerReadSeq() != 0, "peerRead=" + Long.toUnsignedString(row.peerReadSeq()))
        + row.last().map(last -> " last=" + format(last)).orElse("")
        + when(row.muted(), "muted") + when(row.pinned(), "pinned") + when(row.blocked(), "blocked");
  }

  private static String format(ChatMessage message) {
    return Long.toUnsignedString(message.cursor().seq()) + "/" + message.revision() + "/" + message.content()
        + (message.recalled() ? "(recalled)" : "");
  }

  private static String when(boolean present, String word) {
    return present ? " " + word : "";
  }
}
