package im.holdfast.client;

import com.google.protobuf.ByteString;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Parser;
import im.holdfast.client.Change.Begin.Reason;
import im.holdfast.protocol.Begin;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.HistoryReply;
import im.holdfast.protocol.Membership;
import im.holdfast.protocol.MessageCommand;
import im.holdfast.protocol.SubscribeCommand;
import java.time.Instant;
import java.util.List;
import java.util.Optional;

/** Translates between the protocol's messages and the client's types. */
final class Wire {
  private static final int DIRECT = 1;
  private static final int GROUP = 2;
  private static final int TOPIC = 3;

  /** The server has sent what the protocol does not allow. */
  static final class Malformed extends RuntimeException {
    private static final long serialVersionUID = 1;

    Malformed(Exception cause) {
      super(cause.getMessage(), cause);
    }
  }

  private Wire() {}

  static <T> T parse(Parser<T> parser, ByteString data) {
    try {
      return parser.parseFrom(data);
    } catch (InvalidProtocolBufferException e) {
      throw new Malformed(e);
    }
  }

  static StreamId stream(String name) {
    try {
      return StreamId.parse(name);
    } catch (IllegalArgumentException e) {
      throw new Malformed(e);
    }
  }

  static Cursor cursor(Command frame) {
    return cursor(frame.getCursor());
  }

  static Cursor cursor(im.holdfast.protocol.Cursor c) {
    try {
      return new Cursor(StreamId.parse(c.getStream()), c.getEpoch(), c.getSeq(), c.getTag());
    } catch (IllegalArgumentException e) {
      throw new Malformed(e);
    }
  }

  /** An entry that cannot be read is {@link Change.Unknown}, so that it does not block its stream. */
  static Change entry(Command frame) {
    try {
      return switch (frame.getType()) {
        case MESSAGE -> message(MessageCommand.parseFrom(frame.getData()));
        case MEMBERSHIP -> membership(Membership.parseFrom(frame.getData()));
        default -> new Change.Unknown(frame.getTypeValue(), frame.getData());
      };
    } catch (InvalidProtocolBufferException | IllegalArgumentException e) {
      return new Change.Unknown(frame.getTypeValue(), frame.getData());
    }
  }

  static StreamId address(MessageCommand m) {
    return switch (m.getConversationType()) {
      case GROUP -> StreamId.group(m.getReceiverId());
      case TOPIC -> StreamId.topic(m.getReceiverId());
      default -> StreamId.user(m.getReceiverId());
    };
  }

  private static Message message(MessageCommand m) {
    return new Message(m.getSenderId(), address(m), m.getContent(), m.getExtra(), m.getType(), m.getUuid(),
        Instant.ofEpochMilli(m.getSentAt()));
  }

  private static Change membership(Membership m) {
    return new Change.Membership(m.getGroupId(), List.copyOf(m.getAddedList()), List.copyOf(m.getRemovedList()));
  }

  static Change.Begin begin(Begin begin) {
    Reason reason = switch (begin.getReason()) {
      case FRESH -> Reason.FRESH;
      case TRIMMED -> Reason.TRIMMED;
      case NEW_EPOCH -> Reason.NEW_EPOCH;
      case DIVERGED -> Reason.DIVERGED;
      case REJOINED -> Reason.REJOINED;
      default -> Reason.OTHER;
    };
    Optional<ByteString> snapshot = begin.hasSnapshot() ? Optional.of(begin.getSnapshot()) : Optional.empty();
    return new Change.Begin(reason, snapshot);
  }

  static Page page(Command reply) {
    HistoryReply history = parse(HistoryReply.parser(), reply.getData());
    return new Page(
        history.getEntriesList().stream().map(e -> new Page.Entry(entry(e), cursor(e))).collect(Lists.immutable()),
        history.getMore());
  }

  static HoldfastException.Refused refusal(Command frame) {
    return new HoldfastException.Refused(Code.of(frame.getCode()), frame.getMsg());
  }

  static im.holdfast.protocol.Cursor encode(Cursor c) {
    return im.holdfast.protocol.Cursor.newBuilder()
        .setStream(c.stream().toString()).setEpoch(c.epoch()).setSeq(c.seq()).setTag(c.tag()).build();
  }

  static MessageCommand.Builder encode(Draft draft) {
    int conversation = switch (draft.to().kind()) {
      case USER -> DIRECT;
      case GROUP -> GROUP;
      case TOPIC -> TOPIC;
    };
    return MessageCommand.newBuilder()
        .setUuid(draft.id()).setType(draft.type()).setContent(draft.content()).setExtra(draft.extra())
        .setReceiverId(draft.to().id()).setConversationType(conversation);
  }

  static MessageCommand encodeReply(Draft draft, MessageRef parent) {
    if (draft.to().kind() == StreamId.Kind.TOPIC) {
      throw new IllegalArgumentException("a reply goes to a user or a group, as a topic is no conversation");
    }
    return encode(draft).setReplyTo(ConversationWire.encode(parent)).build();
  }

  static Command subscribe(StreamId stream, Gate.Subscription subscription) {
    var body = SubscribeCommand.newBuilder().setStream(stream.toString()).setLatestOnly(subscription.latestOnly());
    if (subscription.resume() != null) {
      body.setResume(encode(subscription.resume()));
    }
    return command(CommandType.SUBSCRIBE, body);
  }

  static Command unsubscribe(StreamId topic) {
    return command(CommandType.UNSUBSCRIBE, SubscribeCommand.newBuilder().setStream(topic.toString()));
  }

  static Command pause(StreamId stream) {
    return command(CommandType.PAUSE, SubscribeCommand.newBuilder().setStream(stream.toString()));
  }

  static Command command(CommandType type, com.google.protobuf.Message.Builder body) {
    return Command.newBuilder().setType(type).setData(body.build().toByteString()).build();
  }
}
