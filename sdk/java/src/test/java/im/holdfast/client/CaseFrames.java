package im.holdfast.client;

import com.google.gson.JsonElement;
import com.google.protobuf.ByteString;
import im.holdfast.protocol.Amendment;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.HistoryShown;
import im.holdfast.protocol.Mark;
import im.holdfast.protocol.Membership;
import im.holdfast.protocol.MessageCommand;
import im.holdfast.protocol.Receipt;
import java.math.BigInteger;
import java.util.Objects;

/** Turns the entries and rows of list.json and timeline.json into the protocol's messages. */
final class CaseFrames {
  record EntryFields(String at, JsonElement message, String membership, Integer type, String conversation,
      JsonElement mark, BigInteger receipt, JsonElement amendment, JsonElement settings, boolean historyShown) {}

  record MessageFields(String from, String to, String text, long sentAt, long revision, boolean recalled) {}

  record MarkFields(BigInteger readSeq, int unread, String asOf) {}

  record AmendmentFields(BigInteger seq, long revision, boolean recall, JsonElement message) {}

  record SettingsFields(boolean muted, boolean pinned, boolean blocked, String hiddenAt) {}

  record RowFields(String id, JsonElement last, int unread, BigInteger readSeq, BigInteger peerReadSeq, String asOf,
      boolean muted, boolean pinned, boolean hidden, boolean blocked, String inboxAsOf, BigInteger unreadAfter,
      long activeAt, BigInteger lastSeq) {}

  private CaseFrames() {}

  static Command entry(JsonElement json) {
    EntryFields f = Cases.decode(json, EntryFields.class);
    Command frame;
    if (f.message() != null) {
      frame = Wire.command(CommandType.MESSAGE, message(f.message()));
    } else if (f.membership() != null) {
      frame = Wire.command(CommandType.MEMBERSHIP, Membership.newBuilder().setGroupId(f.membership()));
    } else if (f.type() != null) {
      frame = Command.newBuilder().setTypeValue(f.type()).setData(ByteString.copyFrom(new byte[1])).build();
    } else {
      frame = Wire.command(CommandType.EVENT, event(f));
    }
    return frame.toBuilder().setCursor(cursor(f.at())).build();
  }

  private static MessageCommand.Builder message(JsonElement json) {
    MessageFields f = Cases.decode(json, MessageFields.class);
    StreamId to = StreamId.parse(f.to());
    return MessageCommand.newBuilder().setSenderId(Objects.toString(f.from(), "")).setReceiverId(to.id())
        .setConversationType(to.kind() == StreamId.Kind.GROUP ? 2 : 1).setContent(Objects.toString(f.text(), ""))
        .setSentAt(f.sentAt()).setRevision((int) f.revision()).setRecalled(f.recalled());
  }

  private static im.holdfast.protocol.Event.Builder event(EntryFields entry) {
    var event = im.holdfast.protocol.Event.newBuilder().setConversation(entry.conversation());
    if (entry.mark() != null) {
      MarkFields f = Cases.decode(entry.mark(), MarkFields.class);
      event.setMark(Mark.newBuilder().setReadSeq(seq(f.readSeq())).setUnread(f.unread()).setAsOf(cursor(f.asOf())));
    } else if (entry.receipt() != null) {
      event.setReceipt(Receipt.newBuilder().setPeerReadSeq(seq(entry.receipt())));
    } else if (entry.amendment() != null) {
      AmendmentFields f = Cases.decode(entry.amendment(), AmendmentFields.class);
      var amendment = Amendment.newBuilder().setSeq(seq(f.seq())).setRevision((int) f.revision()).setRecall(f.recall());
      event.setAmendment(f.message() == null ? amendment : amendment.setMessage(message(f.message())));
    } else if (entry.settings() != null) {
      SettingsFields f = Cases.decode(entry.settings(), SettingsFields.class);
      var settings =
          im.holdfast.protocol.Settings.newBuilder().setMuted(f.muted()).setPinned(f.pinned()).setBlocked(f.blocked());
      event.setSettings(f.hiddenAt() == null ? settings : settings.setHiddenAt(cursor(f.hiddenAt())));
    } else if (entry.historyShown()) {
      event.setHistoryShown(HistoryShown.getDefaultInstance());
    }
    return event;
  }

  static im.holdfast.protocol.Conversation row(JsonElement json) {
    RowFields f = Cases.decode(json, RowFields.class);
    var row = im.holdfast.protocol.Conversation.newBuilder().setId(f.id()).setUnread(f.unread())
        .setReadSeq(seq(f.readSeq())).setPeerReadSeq(seq(f.peerReadSeq())).setUnreadAfter(seq(f.unreadAfter()))
        .setAsOf(cursor(f.asOf())).setInboxAsOf(cursor(f.inboxAsOf()))
        .setMuted(f.muted()).setPinned(f.pinned()).setHidden(f.hidden()).setBlocked(f.blocked())
        .setActiveAt(f.activeAt()).setLastSeq(seq(f.lastSeq()));
    return (f.last() == null ? row : row.setLast(entry(f.last()))).build();
  }

  static im.holdfast.protocol.Cursor cursor(String text) {
    return text == null ? im.holdfast.protocol.Cursor.getDefaultInstance() : Wire.encode(Cases.cursor(text));
  }

  private static long seq(BigInteger unsigned) {
    return unsigned == null ? 0 : unsigned.longValue();
  }
}
