package im.holdfast.client;

import im.holdfast.protocol.BeginReason;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Decides what the client does with everything that arrives on a stream. It is a pure state machine that runs one
 * commit at a time; sdk/conformance specifies it. A null cursor is no position. The generation numbers the attempts to
 * connect, so that frames of an earlier connection can be ignored.
 */
final class Gate {
  /** What a SUBSCRIBE must say. */
  record Subscription(Cursor resume, boolean latestOnly) {}

  private record Running(Cursor cursor, boolean begin) {}

  private static final class Stream {
    final StreamId id;
    Cursor cursor;
    Recovery mode; // null unless it is a followed topic
    boolean ended; // the server has ended it, so it is left out of logins until it begins again
    boolean inDoubt; // a commit failed, and only the store knows the cursor

    // The rest is reset for each connection.
    Cursor asked; // the cursor last sent to the server, in LOGIN or SUBSCRIBE
    boolean held; // it is paused until a SUBSCRIBE is sent
    boolean flowing; // its BEGIN has been accepted, so entries may pass
    int unanswered; // SUBSCRIBEs without a reply; frames before the last reply belong to an older subscription

    Stream(StreamId id) {
      this.id = id;
    }

    Cursor position() {
      return mode == Recovery.SNAPSHOT ? null : cursor;
    }

    void reset() {
      asked = null;
      held = mode != null;
      flowing = false;
      unanswered = 0;
    }

    /** Pauses the stream until it is subscribed to again. */
    Verdict gap() {
      held = true;
      flowing = false;
      return Verdict.GAP;
    }

    /** Whether the cursor at which the server resumes agrees with our position. */
    boolean matches(Cursor at) {
      if (position() == null || !at.epoch().equals(cursor.epoch())) {
        return false;
      }
      if (at.seq() != cursor.seq()) {
        return mode == Recovery.LATEST_ONLY;
      }
      return at.tag() == cursor.tag() || at.tag() == 0 || cursor.tag() == 0;
    }
  }

  private final Map<StreamId, Stream> streams = new HashMap<>();
  private long currentGeneration;
  private boolean loaded; // this generation has read the store
  private boolean stopped;
  private Running running;

  /** Starts a generation, in which every stream is paused until its BEGIN. Gives 0 once stopped. */
  long connect() {
    if (stopped) {
      return 0;
    }
    loaded = false;
    streams.values().forEach(Stream::reset);
    return ++currentGeneration;
  }

  void stop() {
    stopped = true;
  }

  /** Takes the store's cursors, but not while a commit runs, as they may predate it. */
  boolean load(long generation, Collection<Cursor> stored) {
    if (!current(generation) || running != null) {
      return false;
    }
    for (Stream s : streams.values()) {
      s.cursor = null;
      s.inDoubt = false;
    }
    stored.forEach(cursor -> stream(cursor.stream()).cursor = cursor);
    loaded = true;
    return true;
  }

  /** Takes one stream's cursor from the store's, after a failed commit. */
  void reload(StreamId id, Collection<Cursor> stored) {
    Stream s = stream(id);
    s.cursor = stored.stream().filter(cursor -> cursor.stream().equals(id)).findFirst().orElse(null);
    s.inDoubt = false;
    hold(id);
  }

  /**
   * The cursors for a LOGIN, sorted by stream name. If there are more than the limit, it prefers the inbox's, then
   * groups', then topics'. A cursor that is left out loses nothing: {@link #begin} notices that the server did not have
   * it, and the stream is subscribed to again.
   */
  List<Cursor> login(int limit) {
    List<Cursor> resume = new ArrayList<>();
    Comparator<Stream> inboxFirst = Comparator.comparing(s -> s.id.kind() != StreamId.Kind.USER);
    for (Stream s : byName().stream().sorted(inboxFirst).collect(Lists.immutable())) {
      s.reset();
      // A topic that is latest-only or has no cursor needs a SUBSCRIBE, as LOGIN cannot express either.
      boolean fits = s.id.kind() != StreamId.Kind.TOPIC || s.mode == Recovery.REPLAY;
      if (fits && s.cursor != null && !s.ended && resume.size() < limit) {
        s.asked = s.cursor;
        s.held = false;
        resume.add(s.cursor);
      }
    }
    resume.sort(Comparator.comparing(cursor -> cursor.stream().toString(), Text::compareUtf8));
    return resume;
  }

  void follow(StreamId topic, Recovery mode) {
    Stream s = stream(topic);
    s.mode = mode;
    s.ended = false;
    s.gap();
  }

  void unfollow(StreamId topic) {
    Stream s = stream(topic);
    s.mode = null;
    s.held = false;
    s.flowing = false;
  }

  /** Pauses a stream until it is subscribed to again. */
  void hold(StreamId id) {
    if (wanted(id)) {
      stream(id).gap();
    }
  }

  /** Notes that a SUBSCRIBE is being sent. */
  Subscription subscribe(StreamId id) {
    Stream s = stream(id);
    s.asked = s.position();
    s.held = false;
    s.flowing = false;
    s.unanswered++;
    return new Subscription(s.asked, s.mode == Recovery.LATEST_ONLY);
  }

  /** Notes the reply to a SUBSCRIBE. Pass a refusal on to {@link #end}. */
  void answered(long generation, StreamId id) {
    Stream s = stream(id);
    if (current(generation) && s.unanswered > 0) {
      s.unanswered--;
    }
  }

  Verdict deliver(long generation, Cursor at) {
    Stream s = stream(at.stream());
    if (!admits(generation, s) || !s.flowing) {
      return ignored(generation);
    }
    if (!at.epoch().equals(s.cursor.epoch())) {
      return s.gap();
    }
    if (Long.compareUnsigned(at.seq(), s.cursor.seq()) <= 0) {
      return Verdict.DUPLICATE;
    }
    if (at.seq() - 1 != s.cursor.seq() && s.mode != Recovery.LATEST_ONLY) {
      return s.gap();
    }
    running = new Running(at, false);
    return Verdict.COMMIT;
  }

  /** Adds an entry to the commit that is about to start, if it is the very next of the same stream. */
  boolean extend(long generation, Cursor at) {
    if (running == null || running.begin() || !running.cursor().stream().equals(at.stream())) {
      return false;
    }
    Stream s = stream(at.stream());
    Cursor last = running.cursor();
    if (!admits(generation, s) || !s.flowing || !at.epoch().equals(last.epoch()) || at.seq() - 1 != last.seq()) {
      return false;
    }
    running = new Running(at, false);
    return true;
  }

  Verdict begin(long generation, Cursor at, BeginReason reason) {
    Stream s = stream(at.stream());
    if (!admits(generation, s)) {
      return ignored(generation);
    }
    // A BEGIN answers the position that the server was given. If ours is another, its reason does not hold for us, and
    // accepting it could repeat entries or hide a loss.
    if (!s.flowing && !Objects.equals(s.asked, s.position())
        || reason == BeginReason.FRESH && s.position() != null
        || reason == BeginReason.RESUMED && !s.matches(at)) {
      return s.gap();
    }
    s.flowing = true;
    s.ended = false;
    if (reason == BeginReason.RESUMED) {
      return Verdict.RESUMED;
    }
    running = new Running(at, true);
    return Verdict.COMMIT;
  }

  Verdict live(long generation, Cursor at) {
    Stream s = stream(at.stream());
    if (!admits(generation, s) || !s.flowing) {
      return ignored(generation);
    }
    boolean behind = Long.compareUnsigned(at.seq(), s.cursor.seq()) > 0 && s.mode != Recovery.LATEST_ONLY;
    return behind || !at.epoch().equals(s.cursor.epoch()) ? s.gap() : Verdict.LIVE;
  }

  /** Judges an END, or the refusal of a SUBSCRIBE. */
  Verdict end(long generation, StreamId id, Code code) {
    Stream s = stream(id);
    if (!admits(generation, s)) {
      return ignored(generation);
    }
    if (code.isRetryable() || code == Code.INTERNAL) { // A temporary failure, so try again.
      return s.gap();
    }
    s.mode = null;
    s.ended = true;
    s.reset();
    return Verdict.ENDED;
  }

  /** Ends the running commit. It counts even if its connection has gone: the store has changed all the same. */
  Verdict committed(boolean ok) {
    Running done = running;
    running = null;
    Stream s = stream(done.cursor().stream());
    if (!ok) {
      s.inDoubt = true;
      s.flowing = false;
      return Verdict.FAILED;
    }
    s.cursor = done.cursor();
    if (done.begin() && s.mode == Recovery.SNAPSHOT) {
      s.mode = Recovery.REPLAY;
    }
    return Verdict.APPLIED;
  }

  Cursor cursor(StreamId id) {
    return stream(id).cursor;
  }

  boolean hasInboxCursor() {
    return streams.values().stream().anyMatch(s -> s.id.kind() == StreamId.Kind.USER && s.cursor != null);
  }

  /** The streams that need a SUBSCRIBE. */
  List<StreamId> held() {
    return byName().stream().filter(s -> s.held).map(s -> s.id).collect(Lists.immutable());
  }

  boolean isHeld(StreamId id) {
    return stream(id).held;
  }

  boolean inDoubt(StreamId id) {
    return stream(id).inDoubt;
  }

  /** Whether the client has a use for the stream: always for the inbox and groups, and for a topic it follows. */
  boolean wanted(StreamId id) {
    return id.kind() != StreamId.Kind.TOPIC || streams.containsKey(id) && stream(id).mode != null;
  }

  /** Whether more of the stream can arrive: it is wanted, and the server has not ended it. */
  boolean expects(StreamId id) {
    return wanted(id) && !stream(id).ended;
  }

  /** Whether what arrives on the stream now belongs to no subscription, or to one that is being replaced. */
  boolean ignores(StreamId id) {
    return !wanted(id) || stream(id).unanswered > 0;
  }

  private boolean admits(long generation, Stream s) {
    return current(generation) && loaded && !ignores(s.id) && !s.held && !s.inDoubt;
  }

  private Verdict ignored(long generation) {
    return current(generation) ? Verdict.PAUSED : Verdict.STALE;
  }

  private boolean current(long generation) {
    return !stopped && generation == currentGeneration;
  }

  private Stream stream(StreamId id) {
    return streams.computeIfAbsent(id, Stream::new);
  }

  private List<Stream> byName() {
    return streams.values().stream().sorted(Comparator.comparing(s -> s.id.toString(), Text::compareUtf8))
        .collect(Lists.immutable());
  }
}
