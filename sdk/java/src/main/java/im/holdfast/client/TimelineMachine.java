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

  private static final int MAX_MESSAGES = 5000;
  private static final int MAX_BYTES = 16 << 20;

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

  TimelineMachine(String user, ConversationId conversation, int pageSize, MessageRef around) {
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
    wantOlder &= older || !loaded;
    wantNewer &= newer || !loaded;
    if (reload || run.isEmpty() && (wantOlder || wantNewer)) { // An empty run has no end to extend.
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
    } else if (wantOlder) {
      asked = Request.OLDER;
      wantOlder = false;
      askedSeq = run.firstKey();
      body.setBeforeSeq(askedSeq);
    } else if (wantNewer) {
      asked = Request.NEWER;
      wantNewer = false;
      askedSeq = run.lastKey();
      body.setAfterSeq(askedSeq);
    } else {
      return null;
    }
    return Wire.command(CommandType.MESSAGES, body);
  }

  @Override
  void wantAgain() {
    switch (asked) {
      case RELOAD -> reload = true;
      case STALE -> stale.add(askedSeq);
      case OLDER -> wantOlder = true;
      default -> wantNewer = true;
    }
    asked = null;
  }

  @Override
  void applyReply(Command reply) {
    MessagePage page = ConversationWire.messages(reply);
    switch (asked) {
      case RELOAD -> {
        run.clear();
        bytes = 0;
        loaded = true;
        older = page.more();
        newer = page.moreNewer();
        page.messages().forEach(this::put);
        trim(Direction.OLDER);
      }
      case STALE -> {
        ChatMessage now = page.messages().stream().filter(m -> m.cursor().seq() == askedSeq).findAny().orElse(null);
        if (now == null) {
          remove(askedSeq);
        } else if (run.containsKey(askedSeq)) {
          put(now);
          trim(Direction.OLDER);
        }
      }
      case OLDER -> {
        if (run.containsKey(askedSeq)) { // Otherwise deliveries have pushed it out, and the page would leave a hole.
          older = page.more();
          page.messages().forEach(this::put);
          trim(Direction.NEWER);
        }
      }
      default -> {
        newer = page.more();
        page.messages().forEach(this::put);
        trim(Direction.OLDER);
      }
    }
    asked = null;
  }

  @Override
  boolean apply(Input input) {
    if (input instanceof Input.Deliver entry) {
      return deliver(entry);
    }
    if (input instanceof Input.Begin begin && begin.at().stream().equals(stream)) {
      reload |= !(begin.fresh() && Cursors.reached(begin.at(), newest()));
    }
    return false;
  }

  private boolean deliver(Input.Deliver entry) {
    Event event = entry.event();
    if (entry.unreadable()) {
      reload |= entry.at().stream().kind() == StreamId.Kind.USER || entry.at().stream().equals(stream);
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
    if (!run.isEmpty() && !Cursors.sameEpoch(entry.at(), newest())) {
      reload = true;
      return false;
    }
    return event instanceof Event.Posted posted ? post(posted.message()) : amend((Event.Amended) event);
  }

  private boolean post(ChatMessage message) {
    ChatMessage known = run.get(message.cursor().seq());
    if (known != null && Cursors.conflict(known.cursor(), message.cursor())) {
      reload = true;
      return false;
    }
    if (known == null && (newer || !run.isEmpty() && !Cursors.after(message.cursor(), newest()))) {
      return false;
    }
    put(message);
    trim(Direction.OLDER);
    return true;
  }

  private boolean amend(Event.Amended amended) {
    ChatMessage known = run.get(amended.seq());
    if (known == null || amended.revision() <= known.revision()) {
      return false;
    }
    if (amended.message().isEmpty()) {
      stale.add(amended.seq());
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

  private void remove(long seq) {
    ChatMessage known = run.remove(seq);
    bytes -= known == null ? 0 : known.size();
    stale.remove(seq);
  }

  /** Drops messages at one end until the run is within its bounds. */
  private void trim(Direction end) {
    while (run.size() > MAX_MESSAGES || bytes > MAX_BYTES) {
      remove(end == Direction.OLDER ? run.firstKey() : run.lastKey());
      older |= end == Direction.OLDER;
      newer |= end == Direction.NEWER;
    }
  }
}
