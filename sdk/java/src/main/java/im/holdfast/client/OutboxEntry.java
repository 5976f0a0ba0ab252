package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.client.OutboxMessage.State;
import im.holdfast.protocol.MessageCommand;
import im.holdfast.protocol.OutboxRecord;
import java.io.IOException;
import java.time.Instant;
import java.util.Optional;

/** One message of an outbox: its state, and the record that the store keeps of it. */
final class OutboxEntry {
  final Draft draft;
  /** It has been saved once, so the application is shown it. */
  boolean listed;
  /** It is being added, retried or discarded, and takes no other order until the store has answered. */
  boolean busy;
  /** The listener has been shown it as sent. */
  boolean reportedSent;
  /** The call that sends it. It is null unless the message has a place in its conversation's queue. */
  Call<Cursor> sending;

  private final OutboxRecord.Builder record;
  private final Optional<MessageRef> replyTo;
  private FirstAttempt first; // null unless an attempt may have stored it
  private OutboxMessage shown;

  private OutboxEntry(OutboxRecord saved) {
    MessageCommand message = saved.getMessage();
    record = saved.toBuilder();
    draft = new Draft(Wire.address(message), message.getContent(), message.getExtra(), message.getType(),
        message.getUuid());
    replyTo = message.hasReplyTo()
        ? Optional.of(new MessageRef(message.getReplyTo().getSenderId(), message.getReplyTo().getUuid()))
        : Optional.empty();
    first = saved.getAttemptedAt() == 0 ? null : new FirstAttempt(saved.getAttemptedAt(), null);
    show(saved.getFailed() ? State.FAILED : State.SENDING, null, saved.getFailed() ? errorOf(saved) : null);
  }

  static OutboxEntry create(MessageCommand message, long position) {
    return new OutboxEntry(OutboxRecord.newBuilder()
        .setMessage(message).setPosition(position).setCreatedAt(System.currentTimeMillis()).build());
  }

  /** Reads a record. If that is not possible, it throws a {@link Refused} that names the key. */
  static OutboxEntry restore(String key, ByteString bytes) {
    try {
      OutboxEntry entry = new OutboxEntry(Wire.parse(OutboxRecord.parser(), bytes));
      if (!entry.id().equals(key)) {
        throw new IllegalArgumentException("it holds a message with another ID");
      }
      entry.listed = true;
      return entry;
    } catch (Wire.Malformed | IllegalArgumentException e) {
      throw new Refused(Code.DATA_LOSS, "the outbox's record \"" + key + "\" cannot be read: " + e.getMessage());
    }
  }

  private static Throwable errorOf(OutboxRecord saved) {
    Throwable cause = saved.getCode() == 0
        ? new IOException(saved.getMsg()) : new Refused(Code.of(saved.getCode()), saved.getMsg());
    return saved.getAttemptedAt() == 0 ? cause : new OutcomeUnknown(cause);
  }

  String id() {
    return draft.id();
  }

  MessageCommand message() {
    return record.getMessage();
  }

  long position() {
    return record.getPosition();
  }

  FirstAttempt firstAttempt() {
    return first;
  }

  OutboxMessage shown() {
    return shown;
  }

  boolean is(State state) {
    return shown.state() == state;
  }

  ByteString encode() {
    return record.setAttemptedAt(attemptedAt()).build().toByteString();
  }

  /** The record as it will be after {@link #markRetried}. */
  ByteString encodeRetried(long position) {
    return retried(record.clone(), position).setAttemptedAt(attemptedAt()).build().toByteString();
  }

  private long attemptedAt() {
    return first == null ? 0 : first.millis();
  }

  private static OutboxRecord.Builder retried(OutboxRecord.Builder failed, long position) {
    return failed.setPosition(position).clearFailed().clearCode().clearMsg();
  }

  void noteAttempt(FirstAttempt attempt) {
    first = attempt;
  }

  void markSent(Cursor at) {
    show(State.SENT, at, null);
  }

  /** Marks it as failed. If it is in doubt, the time of its attempt is kept for a retry to go by. */
  void markFailed(Throwable failure, boolean inDoubt) {
    boolean unknown = inDoubt || failure instanceof OutcomeUnknown;
    Throwable cause = failure instanceof OutcomeUnknown ? failure.getCause() : failure;
    if (!unknown) {
      first = null;
    }
    record.setFailed(true);
    if (cause instanceof Refused refused) {
      record.setCode(refused.code().ordinal()).setMsg(refused.detail());
    } else {
      record.clearCode().setMsg(cause.toString());
    }
    show(State.FAILED, null, unknown ? new OutcomeUnknown(cause) : cause);
  }

  void markRetried(long position) {
    retried(record, position);
    show(State.SENDING, null, null);
  }

  private void show(State state, Cursor at, Throwable error) {
    shown = new OutboxMessage(draft, replyTo, Instant.ofEpochMilli(record.getCreatedAt()), state,
        Optional.ofNullable(at), Optional.ofNullable(error));
  }
}
