package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.protocol.MessageCommand;
import java.time.Instant;
import java.util.List;
import java.util.Objects;
import java.util.Optional;

/**
 * A stored message of a conversation at one revision: what a {@link Message} has, and its place, edits, reactions and
 * parent. It is immutable. It is a class, because a record cannot gain a component without breaking its users.
 */
public final class ChatMessage {
  private final Cursor cursor;
  private final MessageCommand body;
  private final ConversationId conversation;
  private final MessageRef replyTo; // null if there is none

  /** Throws {@link IllegalArgumentException} if the body names a user or a parent that is not valid. */
  ChatMessage(Cursor cursor, MessageCommand body) {
    this.cursor = cursor;
    this.body = body;
    this.conversation = conversationOf(cursor.stream(), body);
    this.replyTo =
        body.hasReplyTo() ? new MessageRef(body.getReplyTo().getSenderId(), body.getReplyTo().getUuid()) : null;
  }

  private static ConversationId conversationOf(StreamId stream, MessageCommand body) {
    if (stream.kind() != StreamId.Kind.USER) {
      return new ConversationId(stream.toString());
    }
    if (body.getSenderId().isEmpty()) {
      return ConversationId.SYSTEM;
    }
    return ConversationId.user(body.getSenderId().equals(stream.id()) ? body.getReceiverId() : body.getSenderId());
  }

  /** The conversation that has the message. */
  public ConversationId conversation() {
    return conversation;
  }

  /** Where the message is stored: in the group's stream, or else in the user's own inbox. */
  public Cursor cursor() {
    return cursor;
  }

  /** The name by which a reply refers to this message. */
  public MessageRef ref() {
    return new MessageRef(from(), id());
  }

  /** The sender's user ID. It is empty in {@link ConversationId#SYSTEM}. */
  public String from() {
    return body.getSenderId();
  }

  /** The ID of the sender's {@link Draft}. */
  public String id() {
    return body.getUuid();
  }

  /** The application's own kind of message. */
  public int type() {
    return body.getType();
  }

  /** The text, after any edits. */
  public String content() {
    return body.getContent();
  }

  /** The other bytes, after any edits. */
  public ByteString extra() {
    return body.getExtra();
  }

  /** When the server stored the message. */
  public Instant sentAt() {
    return Instant.ofEpochMilli(body.getSentAt());
  }

  /** Starts at 0 and rises with each edit, recall or reaction. Of two versions of a message, keep the higher. */
  public long revision() {
    return Integer.toUnsignedLong(body.getRevision());
  }

  /** Whether the message has been taken back. It then has no content, extra, reactions or parent. */
  public boolean recalled() {
    return body.getRecalled();
  }

  /** When the message was last edited, if ever. */
  public Optional<Instant> editedAt() {
    return ConversationWire.time(body.getEditedAt());
  }

  /** The reactions, in the order in which their keys were first used. */
  public List<Reaction> reactions() {
    return body.getReactionsList().stream()
        .map(r -> new Reaction(r.getKey(), r.getCount(), List.copyOf(r.getUserIdsList()))).collect(Lists.immutable());
  }

  /** The message that this one answers, if any. */
  public Optional<MessageRef> replyTo() {
    return Optional.ofNullable(replyTo);
  }

  /** A copy at a cursor that has the message's tag, which an amendment does not give. */
  ChatMessage at(Cursor tagged) {
    return new ChatMessage(tagged, body);
  }

  /** The encoded size in bytes. */
  int size() {
    return body.getSerializedSize();
  }

  @Override
  public boolean equals(Object other) {
    return this == other || other instanceof ChatMessage that && cursor.equals(that.cursor) && body.equals(that.body);
  }

  @Override
  public int hashCode() {
    return Objects.hash(cursor, body);
  }

  @Override
  public String toString() {
    return "ChatMessage[" + cursor + ", from=" + from() + ", id=" + id() + ", revision=" + revision()
        + (recalled() ? ", recalled" : ", content=" + content()) + "]";
  }
}
