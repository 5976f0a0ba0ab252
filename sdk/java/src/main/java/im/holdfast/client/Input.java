package im.holdfast.client;

import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;

/** What the gate has let through, as a {@link Machine} takes it. */
sealed interface Input {
  /** The bytes that keeping it is counted as. */
  default int size() {
    return 0;
  }

  /**
   * An entry of the inbox or a group.
   *
   * @param event null unless it is a message or an event that this client knows
   * @param group the group of a membership change, and otherwise null
   * @param unreadable the server or this client could not read it, so it may have changed any conversation
   */
  record Deliver(Cursor at, Event event, ConversationId group, boolean unreadable, int size) implements Input {
    static Deliver of(Cursor at, Command frame) {
      int size = frame.getData().size();
      try {
        ConversationId group = frame.getType() != CommandType.MEMBERSHIP ? null : ConversationWire.id(
            "group:" + Wire.parse(im.holdfast.protocol.Membership.parser(), frame.getData()).getGroupId());
        return new Deliver(at, ConversationWire.event(frame), group, frame.getType() == CommandType.UNKNOWN, size);
      } catch (Wire.Malformed e) {
        return new Deliver(at, null, null, true, size);
      }
    }
  }

  /** A BEGIN other than RESUMED. */
  record Begin(Cursor at, boolean fresh) implements Input {}

  /** The end of a stream. */
  record End(StreamId stream) implements Input {}
}
