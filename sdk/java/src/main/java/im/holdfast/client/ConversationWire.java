package im.holdfast.client;

import im.holdfast.protocol.Amendment;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConversationsReply;
import im.holdfast.protocol.HistoryReply;
import im.holdfast.protocol.MembersReply;
import im.holdfast.protocol.MessageCommand;
import java.time.Instant;
import java.util.Optional;

/** Translates between the protocol's messages about conversations and the client's types. */
final class ConversationWire {
  private ConversationWire() {}

  static ConversationId id(String name) {
    try {
      return new ConversationId(name);
    } catch (IllegalArgumentException e) {
      throw new Wire.Malformed(e);
    }
  }

  /** Decodes a cursor that may be absent, or have no epoch because its stream has never had an entry. */
  static Cursor cursorOrNull(im.holdfast.protocol.Cursor cursor) {
    return cursor.getEpoch().isEmpty() ? null : Wire.cursor(cursor);
  }

  /** Decodes a message that is given as a delivery. */
  static ChatMessage message(Command frame) {
    return message(Wire.cursor(frame), Wire.parse(MessageCommand.parser(), frame.getData()));
  }

  private static ChatMessage message(Cursor at, MessageCommand body) {
    try {
      return new ChatMessage(at, body);
    } catch (IllegalArgumentException e) {
      throw new Wire.Malformed(e);
    }
  }

  static Conversation conversation(im.holdfast.protocol.Conversation row) {
    return new Conversation(id(row.getId()), row.hasLast() ? message(row.getLast()) : null, row);
  }

  static ConversationPage conversations(ConversationQuery query, Command reply) {
    ConversationsReply page = Wire.parse(ConversationsReply.parser(), reply.getData());
    Optional<ConversationQuery> next = token(page.getNextPageToken())
        .map(token -> new ConversationQuery(query.command.toBuilder().setPageToken(token)));
    return new ConversationPage(
        page.getConversationsList().stream().map(ConversationWire::conversation).collect(Lists.immutable()),
        page.getTotalUnread(), next);
  }

  static MessagePage messages(Command reply) {
    HistoryReply page = Wire.parse(HistoryReply.parser(), reply.getData());
    return new MessagePage(
        page.getEntriesList().stream().map(ConversationWire::message).collect(Lists.immutable()),
        page.getMore(), page.getMoreNewer());
  }

  static MemberPage members(Command reply) {
    MembersReply page = Wire.parse(MembersReply.parser(), reply.getData());
    return new MemberPage(
        page.getMembersList().stream().map(m -> new MemberPage.Member(m.getUserId(), m.getReadSeq()))
            .collect(Lists.immutable()),
        page.getTotal(), token(page.getNextPageToken()));
  }

  static Presence presence(Command frame) {
    var presence = Wire.parse(im.holdfast.protocol.Presence.parser(), frame.getData());
    return new Presence(presence.getUserId(), presence.getOnline(), time(presence.getLastSeen()));
  }

  /** The event of a delivery in the inbox or a group, or null if it has none that this client knows. */
  static Event event(Command frame) {
    if (frame.getType() == CommandType.MESSAGE) {
      ChatMessage message = message(frame);
      return new Event.Posted(message.conversation(), message);
    }
    if (frame.getType() != CommandType.EVENT) {
      return null;
    }
    var event = Wire.parse(im.holdfast.protocol.Event.parser(), frame.getData());
    String name = event.getConversation();
    return switch (event.getChangeCase()) {
      case MARK -> new Event.Marked(
          id(name), event.getMark().getReadSeq(), event.getMark().getUnread(), Wire.cursor(event.getMark().getAsOf()));
      case RECEIPT -> new Event.Receipt(id(name), event.getReceipt().getPeerReadSeq());
      case AMENDMENT -> amended(id(name), Wire.cursor(frame), event.getAmendment());
      case SETTINGS -> configured(id(name), event.getSettings());
      case HISTORY_SHOWN -> new Event.HistoryShown(id(name));
      default -> null;
    };
  }

  private static Event amended(ConversationId conversation, Cursor at, Amendment amendment) {
    // An amendment is in the stream that has the message, but does not give the message's tag.
    Cursor place = new Cursor(at.stream(), at.epoch(), amendment.getSeq(), 0);
    return new Event.Amended(
        conversation, amendment.getSeq(), Integer.toUnsignedLong(amendment.getRevision()), amendment.getRecall(),
        amendment.hasMessage() ? Optional.of(message(place, amendment.getMessage())) : Optional.empty());
  }

  private static Event configured(ConversationId conversation, im.holdfast.protocol.Settings settings) {
    Optional<Cursor> hiddenAt =
        settings.hasHiddenAt() ? Optional.of(Wire.cursor(settings.getHiddenAt())) : Optional.empty();
    return new Event.Configured(
        conversation, settings.getMuted(), settings.getPinned(), hiddenAt, settings.getBlocked());
  }

  static im.holdfast.protocol.MessageRef encode(MessageRef ref) {
    return im.holdfast.protocol.MessageRef.newBuilder().setSenderId(ref.from()).setUuid(ref.id()).build();
  }

  /** A time in Unix ms, where 0 means none. */
  static Optional<Instant> time(long millis) {
    return millis == 0 ? Optional.empty() : Optional.of(Instant.ofEpochMilli(millis));
  }

  /** Refuses a negative limit, which the server would read as a very large one. */
  static int checkLimit(int limit) {
    if (limit < 0) {
      throw new IllegalArgumentException("the limit may not be negative");
    }
    return limit;
  }

  private static Optional<String> token(String pageToken) {
    return pageToken.isEmpty() ? Optional.empty() : Optional.of(pageToken);
  }
}
