package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import im.holdfast.protocol.BeginReason;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** Runs the cases of the gate in sdk/conformance, whose README gives their format. */
class ConformanceTest {
  record GateCase(String name, JsonElement given, JsonArray steps) {}

  record Given(List<String> cursors, Map<String, Recovery> topics) {}

  record Step(String action, Long generation, String stream, String at, List<String> cursors, String reason,
      Recovery mode, int code, int limit, boolean ok,
      String expect, List<String> resume, List<String> subscribe, boolean latestOnly) {}

  record Result(String expect, List<String> resume, List<String> subscribe, boolean latestOnly) {
    Result(Object expect) {
      this(expect.toString(), List.of(), List.of(), false);
    }
  }

  @TestFactory
  Stream<DynamicTest> gate() throws IOException {
    return Cases.read("gate.json", GateCase.class).map(c -> dynamicTest(c.name(), () -> {
      Runner runner = new Runner(Cases.decode(c.given(), Given.class));
      for (int i = 0; i < c.steps().size(); i++) {
        var fields = c.steps().get(i).getAsJsonObject();
        fields.add("action", fields.remove("do")); // A keyword cannot name a component.
        Step step = Cases.decode(fields, Step.class);
        Result want = new Result(Objects.toString(step.expect(), ""),
            orEmpty(step.resume()), orEmpty(step.subscribe()), step.latestOnly());
        assertEquals(want, runner.run(step), c.name() + ", step " + (i + 1));
      }
    }));
  }

  private static final class Runner {
    private final Gate gate = new Gate();
    private long latest;

    Runner(Given given) {
      if (given.topics() != null) {
        given.topics().forEach((topic, mode) -> gate.follow(StreamId.parse(topic), mode));
      }
      latest = gate.connect();
      assertTrue(gate.load(latest, parse(given.cursors())));
      gate.login(999);
      for (StreamId held : gate.held()) {
        gate.subscribe(held);
        gate.answered(latest, held);
      }
      for (Cursor at : parse(given.cursors())) {
        assertEquals(Verdict.RESUMED, gate.begin(latest, at, BeginReason.RESUMED));
      }
    }

    Result run(Step step) {
      long generation = step.generation() == null ? latest : step.generation();
      StreamId stream = step.stream() == null ? null : StreamId.parse(step.stream());
      Cursor at = step.at() == null ? null : Cases.cursor(step.at());
      return switch (step.action()) {
        case "connect" -> {
          long next = gate.connect();
          latest = Math.max(latest, next);
          yield new Result(next);
        }
        case "load" -> new Result(gate.load(generation, parse(step.cursors())) ? "LOADED" : "REFUSED");
        case "login" -> new Result("", format(gate.login(step.limit() == 0 ? 999 : step.limit()).stream()),
            gate.held().stream().map(StreamId::toString).toList(), false);
        case "subscribe" -> {
          Gate.Subscription s = gate.subscribe(stream);
          yield new Result("", format(Stream.ofNullable(s.resume())), List.of(), s.latestOnly());
        }
        case "cursor" -> new Result(String.join("", format(Stream.ofNullable(gate.cursor(stream)))));
        case "follow" -> effect(() -> gate.follow(stream, step.mode()));
        case "unfollow" -> effect(() -> gate.unfollow(stream));
        case "hold" -> effect(() -> gate.hold(stream));
        case "answered" -> effect(() -> gate.answered(generation, stream));
        case "reload" -> effect(() -> gate.reload(stream, parse(step.cursors())));
        case "stop" -> effect(gate::stop);
        case "deliver" -> commitAsExpected(step, gate.deliver(generation, at));
        case "begin" -> commitAsExpected(step, gate.begin(generation, at, BeginReason.valueOf(step.reason())));
        case "extend" -> new Result(gate.extend(generation, at) ? "EXTENDED" : "REFUSED");
        case "live" -> new Result(gate.live(generation, at));
        case "end" -> new Result(gate.end(generation, stream, Code.of(step.code())));
        case "committed" -> new Result(gate.committed(step.ok()));
        default -> throw new AssertionError("unknown step " + step.action());
      };
    }

    private Result commitAsExpected(Step step, Verdict verdict) {
      boolean whole = verdict == Verdict.COMMIT && List.of("APPLIED", "FAILED").contains(step.expect());
      return new Result(whole ? gate.committed("APPLIED".equals(step.expect())) : verdict);
    }

    private static Result effect(Runnable action) {
      action.run();
      return new Result("");
    }
  }

  private static List<Cursor> parse(List<String> texts) {
    return orEmpty(texts).stream().map(Cases::cursor).toList();
  }

  private static List<String> format(Stream<Cursor> cursors) {
    return cursors.map(c -> c.stream() + " " + c.epoch() + " " + Long.toUnsignedString(c.seq())
        + (c.tag() == 0 ? "" : " " + Integer.toUnsignedString(c.tag()))).toList();
  }

  private static List<String> orEmpty(List<String> list) {
    return list == null ? List.of() : list;
  }
}
