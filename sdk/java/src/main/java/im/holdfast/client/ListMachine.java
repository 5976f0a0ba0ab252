package im.holdfast.client;

import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConversationsCommand;
import im.holdfast.protocol.ConversationsReply;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;

/** The state machine of the live conversation list; sdk/conformance/conversations.md specifies it. */
final class ListMachine extends Machine<ConversationList.State> {
  private enum Request { RELOAD, STALE, MORE }

  private static final int MAX_ROWS = 1000;

  private final String user;
  private final int pageSize;
  private final Map<String, ListRow> rows = new TreeMap<>(Text::compareUtf8); // by name, hidden ones too
  private final Map<StreamId, Cursor> ahead = new HashMap<>(); // how far the latest reply reached in each stream
  private final TreeSet<String> stale = new TreeSet<>(Text::compareUtf8); // conversations to read again
  private int others; // the unread of the conversations that are not known
  private ListRow.Key boundary; // rows that sort after it may have unknown ones before them; null after the last page
  private Cursor loadedAt;
  private boolean loaded;
  private boolean reload = true;
  private boolean more;
  private Request asked; // null unless one is in flight
  private List<String> askedOnly = List.of();

  ListMachine(String user, int pageSize) {
    this.user = user;
    this.pageSize = pageSize;
  }

  @Override
  boolean isLoaded() {
    return loaded;
  }

  @Override
  ConversationList.State state() {
    int total = others + rows.values().stream().mapToInt(ListRow::badge).sum();
    return new ConversationList.State(seen().stream().map(ListRow::show).toList(), total, hasMore());
  }

  private List<ListRow> seen() {
    return rows.values().stream().filter(this::isSeen).sorted(Comparator.comparing(ListRow::key)).toList();
  }

  private boolean isSeen(ListRow row) {
    return row.isListed() && (boundary == null || row.key().compareTo(boundary) <= 0);
  }

  private boolean hasMore() {
    return boundary != null && rows.size() < MAX_ROWS;
  }

  @Override
  void want(Direction direction) {
    more = true;
  }

  @Override
  boolean isLoading(Direction direction) {
    return asked == Request.MORE || more && hasMore();
  }

  @Override
  Command nextRequest() {
    var body = ConversationsCommand.newBuilder();
    if (reload) {
      asked = Request.RELOAD;
      reload = false;
      stale.clear();
      body.setLimit(Math.min(Math.max(pageSize, seen().size()), ConversationQuery.MAX_ROWS));
    } else if (!stale.isEmpty()) {
      asked = Request.STALE;
      askedOnly = stale.stream().limit(ConversationQuery.MAX_ROWS).toList();
      askedOnly.forEach(stale::remove);
      body.addAllOnly(askedOnly).addAllExcept(rows.keySet().stream().filter(n -> !askedOnly.contains(n)).toList());
    } else if (more && hasMore()) {
      asked = Request.MORE;
      more = false;
      body.setLimit(Math.min(pageSize, MAX_ROWS - rows.size())).addAllExcept(rows.keySet());
    } else {
      more = false;
      return null;
    }
    return Wire.command(CommandType.CONVERSATIONS, body);
  }

  @Override
  void wantAgain() {
    switch (asked) {
      case RELOAD -> reload = true;
      case STALE -> askedOnly.forEach(this::markStale);
      default -> more = true;
    }
    asked = null;
  }

  @Override
  void applyReply(Command frame) {
    ConversationsReply reply = Wire.parse(ConversationsReply.parser(), frame.getData());
    List<ListRow> page = reply.getConversationsList().stream().map(ListRow::new).toList();
    Cursor inbox = ConversationWire.cursorOrNull(reply.getInboxAsOf());
    boolean partial = !reply.getNextPageToken().isEmpty();

    if (asked == Request.RELOAD) {
      rows.clear();
      ahead.clear();
      loadedAt = inbox;
      loaded = true;
    }
    if (asked == Request.STALE) {
      List<String> missing = new ArrayList<>(askedOnly);
      page.forEach(row -> missing.remove(row.id.name()));
      missing.forEach(partial ? this::markStale : this::remove);
    } else if (!partial) {
      boundary = null;
    } else if (!page.isEmpty()) {
      boundary = page.get(page.size() - 1).key();
    }
    for (ListRow row : page) {
      rows.put(row.id.name(), row);
      noteAhead(row.asOf());
      noteAhead(row.inboxAsOf());
    }
    noteAhead(inbox);
    others = Math.max(0, reply.getTotalUnread() - page.stream().mapToInt(ListRow::badge).sum());
    asked = null;
    trim();
  }

  private void noteAhead(Cursor reached) {
    if (reached != null) {
      ahead.put(reached.stream(), reached);
    }
  }

  private void remove(String name) {
    ListRow row = rows.remove(name);
    if (row != null && row.id.isGroup()) {
      ahead.remove(row.id.address());
    }
  }

  /** Drops rows down to the limit: first those that are not seen, and then the last in order. */
  private void trim() {
    if (rows.size() <= MAX_ROWS) {
      return;
    }
    List<ListRow> order = new ArrayList<>(rows.values());
    order.sort(Comparator.comparing((ListRow row) -> !isSeen(row)).thenComparing(ListRow::key));
    if (isSeen(order.get(MAX_ROWS))) {
      boundary = order.get(MAX_ROWS - 1).key();
    }
    for (ListRow row : order.subList(MAX_ROWS, order.size())) {
      others += row.badge();
      remove(row.id.name());
    }
  }

  @Override
  boolean apply(Input input) {
    if (input instanceof Input.Deliver entry) {
      return deliver(entry);
    }
    if (input instanceof Input.Begin begin) {
      begin(begin);
    } else if (input instanceof Input.End end && rows.containsKey(end.stream().toString())) {
      markStale(end.stream().toString());
    }
    return false;
  }

  private boolean deliver(Input.Deliver entry) {
    Cursor at = entry.at();
    Event event = entry.event();
    boolean inbox = at.stream().kind() == StreamId.Kind.USER;
    if (Cursors.conflict(at, ahead.get(at.stream())) || entry.unreadable()) {
      reload = true;
    } else if (inbox && Cursors.reached(at, loadedAt)) {
      return false;
    } else if (inbox && entry.group() != null) {
      markStale(entry.group().name());
    } else if (event instanceof Event.HistoryShown) {
      markStale(event.conversation().name());
    } else if (event != null) {
      return fold(at, event);
    }
    return false;
  }

  private boolean fold(Cursor at, Event event) {
    String name = event.conversation().name();
    ListRow row = rows.get(name);
    if (row != null) {
      if (!row.apply(at, event, user)) {
        markStale(name);
      }
      return true;
    }
    // These two change neither a row's place nor its unread, so a row that is not known can stay so.
    if (!(event instanceof Event.Receipt || event instanceof Event.Amended amended && !amended.recall())) {
      markStale(name);
    }
    return false;
  }

  private void begin(Input.Begin begin) {
    if (begin.at().stream().kind() == StreamId.Kind.USER) {
      reload |= !(begin.fresh() && Cursors.reached(begin.at(), loadedAt));
      return;
    }
    String name = begin.at().stream().toString();
    ListRow row = rows.get(name);
    if (!begin.fresh() || row != null && !Cursors.reached(begin.at(), row.asOf())) {
      markStale(name);
    }
  }

  /** Notes a conversation to read again. With more of them than the list can hold, it reads everything again. */
  private void markStale(String name) {
    stale.add(name);
    if (stale.size() > MAX_ROWS) {
      stale.clear();
      reload = true;
    }
  }
}
