package im.holdfast.client;

import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.MessagesCommand;
import java.util.List;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.TreeSet;

/** The state machine of one live timeline; sdk/conformance/conversations.md specifies it. */
final class TimelineMachine extends Machine<Timeline.State> {
  private enum Request { RELOAD, STALE, OLDER, NEWER }

  private final ConversationId conversation;
  private final StreamId stream; // the one that has the conversation's messages
  private final int pageSize;
  private final MessageRef around; // where the first load is, or null for the newest
  private final NavigableMap<Long, ChatMessage> run = new TreeMap<>(Long::compareUnsigned); // by seq, without a hole
  private final TreeSet<Long> stale = new TreeSet<>(Long::compareUnsigned); // seqs in the run to read again
  private long bytes;
  private boolean older;
  private boolean newer;
  private boolean loaded;
  private boolean reload = true;
  private boolean wantOlder;
  private boolean wantNewer;
  private Request asked; // null unless one is in flight
  private long askedSeq; // the stale message, or the end of the run that the page joins

  TimelineMachine(String user, ConversationId conversation, int pageSize, MessageRef around, Limits limits) {
    super(limits);
    this.conversation = conversation;
    this.stream = conversation.isGroup() ? conversation.address() : StreamId.user(user);
    this.pageSize = pageSize;
    this.around = around;
  }

  @Override
  boolean isLoaded() {
    return loaded;
  }

  @Override
  Timeline.State state() {
    return new Timeline.State(List.copyOf(run.values()), older, newer);
  }

  @Override
  void want(Direction direction) {
    wantOlder |= direction == Direction.OLDER;
    wantNewer |= direction == Direction.NEWER;
  }

  @Override
  boolean isLoading(Direction direction) {
    return direction == Direction.OLDER
        ? asked == Request.OLDER || wantOlder && older
        : asked == Request.NEWER || wantNewer && newer;
  }

  @Override
  Command nextRequest() {
    var body = MessagesCommand.newBuilder().setConversation(conversation.name()).setLimit(pageSize);
    if (reload) {
      asked = Request.RELOAD;
      reload = false;
      stale.clear();
      if (!loaded && around != null) {
        body.setAround(ConversationWire.encode(around));
      }
    } else if (!stale.isEmpty()) {
      asked = Request.STALE;
      askedSeq = stale.pollFirst();
      body.setAfterSeq(askedSeq - 1).setLimit(1);
    } else if (wantOlder && older && !run.isEmpty()) {
      asked = Request.OLDER;
      wantOlder = false;
      askedSeq = run.firstKey();
      body.setBeforeSeq(askedSeq);
    } else if (wantNewer && newer && !run.isEmpty()) {
      asked = Request.NEWER;
      wantOlder = false;
      wantNewer = false;
      askedSeq = run.lastKey();
      body.setAfterSeq(askedSeq);
    } else {
      wantOlder = false;
      wantNewer = false;
      return null;
    }
    return Wire.command(CommandType.MESSAGES, body);
  }

  @Override
  void wantAgain() {
    switch (asked) {
      case RELOAD -> reload = true;
      case STALE -> markStale(askedSeq);
      case OLDER -> wantOlder = true;
      default -> wantNewer = true;
    }
    asked = null;
  }

  @Override
  void applyReply(Command reply) {
    MessagePage page = ConversationWire.messages(reply);
    if (asked == Request.RELOAD) {
      replaceRun(page);
    } else if (asked != Request.STALE && !isEnd(askedSeq)) { // The run has changed, and the page would leave a hole.
      wantAgain();
    } else if (!run.isEmpty() && page.messages().stream().anyMatch(m -> !Cursors.sameEpoch(m.cursor(), newest()))) {
      reload = true;
    } else if (asked == Request.STALE) {
      replaceStale(page);
    } else {
      older = asked == Request.OLDER ? page.more() : older;
      newer = asked == Request.NEWER ? page.more() : newer;
      page.messages().forEach(this::put);
      trim(asked == Request.OLDER ? Direction.NEWER : Direction.OLDER);
    }
    asked = null;
  }

  /** Whether the run still ends at this seq, on the side that the request extends. */
  private boolean isEnd(long seq) {
    return !run.isEmpty() && seq == (asked == Request.OLDER ? run.firstKey() : run.lastKey());
  }

  private void replaceRun(MessagePage page) {
    run.clear();
    stale.clear();
    bytes = 0;
    loaded = true;
    older = page.more();
    newer = page.moreNewer();
    page.messages().forEach(this::put);
    trim(Direction.OLDER);
  }

  private void replaceStale(MessagePage page) {
    ChatMessage now = page.messages().stream().filter(m -> m.cursor().seq() == askedSeq).findAny().orElse(null);
    if (now == null) {
      remove(askedSeq);
      reload |= run.isEmpty();
    } else if (run.containsKey(askedSeq)) {
      put(now);
      trim(Direction.OLDER);
    }
  }

  @Override
  boolean apply(Input input) {
    if (input instanceof Input.Deliver entry) {
      return deliver(entry);
    }
    if (input instanceof Input.Begin begin && begin.at().stream().equals(stream)) {
      // A stream that begins above the newest message may have skipped some, which matters if the run reaches the end.
      boolean joins = Cursors.sameEpoch(begin.at(), newest()) && (newer || Cursors.within(begin.at(), newest()));
      reload |= !(begin.fresh() && joins);
    }
    return false;
  }

  private boolean deliver(Input.Deliver entry) {
    Cursor at = entry.at();
    Event event = entry.event();
    boolean ownStream = at.stream().equals(stream);
    if (!ownStream && at.stream().kind() != StreamId.Kind.USER) {
      return false;
    }
    ChatMessage known = ownStream ? run.get(at.seq()) : null;
    boolean joins = !ownStream && entry.joins() && conversation.equals(entry.group());
    if (entry.unreadable() || joins || known != null && Cursors.conflict(at, known.cursor())) {
      reload = true;
      return false;
    }
    if (event == null || !event.conversation().equals(conversation)) {
      return false;
    }
    if (event instanceof Event.HistoryShown) {
      reload |= run.isEmpty();
      older |= !run.isEmpty();
      return true;
    }
    if (!(event instanceof Event.Posted || event instanceof Event.Amended)) {
      return false;
    }
    if (!run.isEmpty() && !Cursors.sameEpoch(at, newest())) {
      reload = true;
      return false;
    }
    return event instanceof Event.Posted posted ? post(posted.message()) : amend((Event.Amended) event);
  }

  private boolean post(ChatMessage message) {
    long seq = message.cursor().seq();
    if (!run.containsKey(seq)) {
      if (run.higherKey(seq) != null) {
        reload |= run.lowerKey(seq) != null; // The run had no hole, so the store has gone back in time.
        return false;
      }
      if (newer) {
        return false;
      }
    }
    put(message);
    trim(Direction.OLDER);
    return true;
  }

  private boolean amend(Event.Amended amended) {
    ChatMessage known = run.get(amended.seq());
    if (known == null || amended.latestRevision() <= known.revision()) {
      return false;
    }
    if (!amended.message().isPresent()) {
      markStale(amended.seq());
      return false;
    }
    put(amended.message().get().at(known.cursor()));
    trim(Direction.OLDER);
    return true;
  }

  /** The cursor of the newest message, or null if the run is empty. */
  private Cursor newest() {
    return run.isEmpty() ? null : run.lastEntry().getValue().cursor();
  }

  /** Adds a message, unless the run has it at that revision or a higher one. */
  private void put(ChatMessage message) {
    ChatMessage known = run.get(message.cursor().seq());
    if (known == null || message.revision() > known.revision()) {
      run.put(message.cursor().seq(), message);
      bytes += message.size() - (known == null ? 0 : known.size());
    }
  }

  private void markStale(long seq) {
    if (run.containsKey(seq)) {
      stale.add(seq);
    }
  }

  private void remove(long seq) {
    ChatMessage known = run.remove(seq);
    bytes -= known == null ? 0 : known.size();
    stale.remove(seq);
  }

  /** Drops messages at one end until the run is within its bounds. */
  private void trim(Direction end) {
    while (run.size() > 1 && (run.size() > limits.messages() || bytes > limits.messageBytes())) {
      remove(end == Direction.OLDER ? run.firstKey() : run.lastKey());
      older |= end == Direction.OLDER;
      newer |= end == Direction.NEWER;
    }
  }
}
