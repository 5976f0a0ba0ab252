package im.holdfast.client;

import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConversationsCommand;
import im.holdfast.protocol.ConversationsReply;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;

/** The state machine of the live conversation list; sdk/conformance/conversations.md specifies it. */
final class ListMachine extends Machine<ConversationList.State> {
  private enum Request { RELOAD, STALE, MORE }

  private final String user;
  private final int pageSize;
  private final Map<String, ListRow> rows = new TreeMap<>(Text::compareUtf8); // by name, hidden ones too
  private final TreeSet<String> stale = new TreeSet<>(Text::compareUtf8); // conversations to read again
  private int others; // the unread of the conversations that are not known
  private ListRow.Key boundary; // rows that sort after it may have unknown ones before them; null after the last page
  private Cursor loadedAt; // how far into the inbox the latest reload reached
  private Cursor inboxAhead; // how far the latest reply did
  private boolean loaded;
  private boolean reload = true;
  private boolean more;
  private Request asked; // null unless one is in flight
  private List<String> askedOnly = List.of();

  ListMachine(String user, int pageSize, Limits limits) {
    super(limits);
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
    return new ConversationList.State(seen().stream().map(ListRow::show).collect(Lists.immutable()), total, hasMore());
  }

  private List<ListRow> seen() {
    return rows.values().stream().filter(this::isSeen).sorted(Comparator.comparing(ListRow::key))
        .collect(Lists.immutable());
  }

  private boolean isSeen(ListRow row) {
    return row.isListed() && (boundary == null || row.key().compareTo(boundary) <= 0);
  }

  private boolean hasMore() {
    return boundary != null && rows.size() < limits.rows();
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
      body.setLimit(Math.min(Math.max(pageSize, seen().size()), limits.batch()));
    } else if (!stale.isEmpty()) {
      asked = Request.STALE;
      askedOnly = stale.stream().limit(limits.batch()).collect(Lists.immutable());
      askedOnly.forEach(stale::remove);
      body.addAllOnly(askedOnly)
          .addAllExcept(rows.keySet().stream().filter(n -> !askedOnly.contains(n)).collect(Lists.immutable()));
    } else if (more && hasMore()) {
      asked = Request.MORE;
      more = false;
      body.setLimit(Math.min(pageSize, limits.rows() - rows.size())).addAllExcept(rows.keySet());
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
    List<ListRow> page = reply.getConversationsList().stream().map(ListRow::new).collect(Lists.immutable());
    Cursor inbox = ConversationWire.cursorOrNull(reply.getInboxAsOf());
    boolean partial = !reply.getNextPageToken().isEmpty();
    int counted = page.stream().mapToInt(ListRow::badge).sum(); // the part of the total that known rows have

    if (asked == Request.RELOAD) {
      rows.clear();
      boundary = null;
      loadedAt = inbox;
      loaded = true;
    } else if (Cursors.after(inboxAhead, inbox)) { // The store has gone back in time.
      reload = true;
    }
    if (asked == Request.STALE) {
      counted += settleMissing(page, partial);
    } else {
      moveBoundary(page, partial);
    }
    for (ListRow row : page) {
      rows.put(row.id.name(), row);
      stale.remove(row.id.name()); // An input that the reply lacks is kept, and makes the row stale again.
    }
    inboxAhead = inbox;
    others = Math.max(0, reply.getTotalUnread() - counted);
    asked = null;
    trim();
  }

  /**
   * Removes the rows that were asked for and did not come, or leaves them stale if the reply ended early. It gives the
   * unread of those that stay.
   */
  private int settleMissing(List<ListRow> page, boolean partial) {
    List<String> missing = new ArrayList<>(askedOnly);
    page.forEach(row -> missing.remove(row.id.name()));
    missing.forEach(partial ? this::markStale : rows::remove);
    return missing.stream().filter(rows::containsKey).mapToInt(name -> rows.get(name).badge()).sum();
  }

  private void moveBoundary(List<ListRow> page, boolean partial) {
    if (!partial) {
      boundary = null;
    } else if (!page.isEmpty()) {
      ListRow.Key last = page.get(page.size() - 1).key();
      boundary = boundary == null || last.compareTo(boundary) > 0 ? last : boundary;
    }
  }

  /** Drops rows down to the limit: first those that are not seen, and then the last in order. */
  private void trim() {
    if (rows.size() <= limits.rows()) {
      return;
    }
    List<ListRow> order = new ArrayList<>(rows.values());
    order.sort(Comparator.comparing((ListRow row) -> !isSeen(row)).thenComparing(ListRow::key));
    if (isSeen(order.get(limits.rows()))) {
      boundary = order.get(limits.rows() - 1).key();
    }
    for (ListRow row : order.subList(limits.rows(), order.size())) {
      others += row.badge();
      rows.remove(row.id.name());
    }
  }

  @Override
  boolean apply(Input input) {
    if (input instanceof Input.Deliver entry) {
      return deliver(entry);
    }
    if (input instanceof Input.Begin begin) {
      begin(begin);
    } else if (input instanceof Input.End end && end.stream().kind() == StreamId.Kind.GROUP) {
      markStale(end.stream().toString());
    }
    return false;
  }

  private boolean deliver(Input.Deliver entry) {
    Cursor at = entry.at();
    Event event = entry.event();
    boolean inbox = at.stream().kind() == StreamId.Kind.USER;
    ListRow group = inbox ? null : rows.get(at.stream().toString());
    if (Cursors.conflict(at, inbox ? inboxAhead : group == null ? null : group.readAt)) {
      reload = true;
    } else if (inbox && Cursors.within(at, loadedAt)) {
      return false;
    } else if (entry.unreadable()) {
      reload = true;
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
      reload |= !(begin.fresh() && Cursors.within(begin.at(), loadedAt));
    } else if (begin.at().stream().kind() == StreamId.Kind.GROUP) {
      String name = begin.at().stream().toString();
      ListRow row = rows.get(name);
      if (!begin.fresh() || row != null && !Cursors.within(begin.at(), row.asOf())) {
        markStale(name);
      }
    }
  }

  /** Notes a conversation to read again. With more of them than the list can hold, it reads everything again. */
  private void markStale(String name) {
    stale.add(name);
    if (stale.size() > limits.rows()) {
      stale.clear();
      reload = true;
    }
  }
}
