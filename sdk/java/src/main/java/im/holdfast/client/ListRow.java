package im.holdfast.client;

import java.util.Comparator;

/**
 * One known conversation of a {@link ListMachine}, and the rules that fold entries into it. A rule that cannot work out
 * the new row gives false, and the row must be read again.
 */
final class ListRow {
  /** A row's place in the list. */
  record Key(boolean pinned, long activeAt, long lastSeq, String name) implements Comparable<Key> {
    private static final Comparator<Key> ORDER = Comparator.comparing(Key::pinned)
        .thenComparingLong(Key::activeAt).thenComparing(Key::lastSeq, Long::compareUnsigned).reversed()
        .thenComparing(Key::name, Text::compareUtf8);

    @Override
    public int compareTo(Key other) {
      return ORDER.compare(this, other);
    }
  }

  final ConversationId id;
  /** How far the server's reply reached in the conversation's stream. It may be null. */
  final Cursor readAt;
  private final im.holdfast.protocol.Conversation.Builder fields; // the counts, marks and settings
  private ChatMessage last; // this and the cursors may be null
  private Cursor asOf;
  private Cursor inboxAsOf;
  private Cursor hiddenAt;
  private Conversation shown; // null if the row has changed since it was made

  ListRow(im.holdfast.protocol.Conversation row) {
    id = ConversationWire.id(row.getId());
    fields = row.toBuilder().clearLast();
    last = row.hasLast() ? ConversationWire.message(row.getLast()) : null;
    readAt = ConversationWire.cursorOrNull(row.getAsOf());
    asOf = readAt;
    inboxAsOf = id.isGroup() ? ConversationWire.cursorOrNull(row.getInboxAsOf()) : asOf;
    hiddenAt = row.getHidden() ? asOf : null;
  }

  Cursor asOf() {
    return asOf;
  }

  Key key() {
    return new Key(fields.getPinned(), fields.getActiveAt(), fields.getLastSeq(), id.name());
  }

  /** What the row adds to the total unread. */
  int badge() {
    return fields.getMuted() ? 0 : fields.getUnread();
  }

  /** Whether the list shows the row, wherever it sorts. */
  boolean isListed() {
    boolean hidden = hiddenAt != null && !Cursors.above(fields.getLastSeq(), hiddenAt.seq());
    return !hidden && (fields.getLastSeq() != 0 || fields.getPinned() || id.isGroup());
  }

  /** The row as the application sees it, if it is listed. */
  Conversation show() {
    if (shown == null) {
      shown = new Conversation(id, last, fields.setHidden(false).build());
    }
    return shown;
  }

  /** Folds in an event of this conversation, which came at this cursor to this user. */
  boolean apply(Cursor at, Event event, String user) {
    shown = null;
    boolean ownStream = id.isGroup() == (at.stream().kind() == StreamId.Kind.GROUP);
    if (ownStream && !Cursors.sameEpoch(at, asOf)) {
      return false;
    }
    if (event instanceof Event.Posted posted) {
      post(posted.message(), user);
    } else if (event instanceof Event.Amended amended) {
      return amend(at, amended);
    } else if (Cursors.within(at, inboxAsOf)) {
      return true;
    } else if (event instanceof Event.Marked marked) {
      return mark(marked);
    } else if (event instanceof Event.Receipt receipt) {
      fields.setPeerReadSeq(Cursors.max(fields.getPeerReadSeq(), receipt.peerReadSeq()));
    } else if (event instanceof Event.Configured settings) {
      return configure(at, settings);
    }
    return true;
  }

  private void post(ChatMessage message, String user) {
    if (Cursors.after(message.cursor(), asOf)) {
      asOf = message.cursor();
      count(message, user);
    }
    long seq = message.cursor().seq();
    if (Cursors.above(seq, fields.getLastSeq())
        || seq == fields.getLastSeq() && (last == null || message.revision() > last.revision())) {
      last = message;
      fields.setLastSeq(seq).setActiveAt(message.sentAt().toEpochMilli());
    }
  }

  private void count(ChatMessage message, String user) {
    long seq = message.cursor().seq();
    if (message.from().equals(user)) {
      raiseReadSeq(seq);
      fields.setUnread(0);
      return;
    }
    if (Cursors.above(seq, fields.getUnreadAfter())) { // Even if it is recalled, as the recall's event subtracts it.
      fields.setUnread(fields.getUnread() + 1);
    }
    if (!id.isGroup() && last != null && last.from().equals(user)) { // A peer who writes has read that far.
      fields.setPeerReadSeq(Cursors.max(fields.getPeerReadSeq(), fields.getLastSeq()));
    }
  }

  private boolean amend(Cursor at, Event.Amended amended) {
    if (amended.recall() && Cursors.after(at, asOf)) {
      asOf = at;
      if (Cursors.above(amended.seq(), fields.getUnreadAfter()) && fields.getUnread() > 0) {
        fields.setUnread(fields.getUnread() - 1);
      }
    }
    if (last == null || amended.seq() != last.cursor().seq() || amended.latestRevision() <= last.revision()) {
      return true;
    }
    if (!amended.message().isPresent()) {
      return false;
    }
    last = amended.message().get().at(last.cursor());
    return true;
  }

  private boolean mark(Event.Marked mark) {
    if (!Cursors.above(mark.readSeq(), fields.getReadSeq())) {
      return true;
    }
    if (!Cursors.sameEpoch(mark.asOf(), asOf)) {
      return false;
    }
    raiseReadSeq(mark.readSeq());
    if (Cursors.after(asOf, mark.asOf())) { // The row has entries that the mark's count lacks.
      return false;
    }
    fields.setUnread(mark.unread());
    asOf = mark.asOf();
    return true;
  }

  private void raiseReadSeq(long seq) {
    fields.setReadSeq(Cursors.max(fields.getReadSeq(), seq)).setUnreadAfter(Cursors.max(fields.getUnreadAfter(), seq));
  }

  private boolean configure(Cursor at, Event.Configured settings) {
    inboxAsOf = at;
    fields.setMuted(settings.muted()).setPinned(settings.pinned()).setBlocked(settings.blocked());
    if (settings.hiddenAt().isPresent() && !Cursors.sameEpoch(settings.hiddenAt().get(), asOf)) {
      return false;
    }
    hiddenAt = settings.hiddenAt().orElse(null);
    return true;
  }
}
