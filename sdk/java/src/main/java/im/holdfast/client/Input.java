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
   * @param joins it is a membership change that removes nobody
   * @param unreadable the server or this client could not read it, so it may have changed any conversation
   */
  record Deliver(Cursor at, Event event, ConversationId group, boolean joins, boolean unreadable, int size)
      implements Input {
    static Deliver of(Cursor at, Command frame) {
      int size = frame.getData().size();
      try {
        if (frame.getType() == CommandType.MEMBERSHIP) {
          var change = Wire.parse(im.holdfast.protocol.Membership.parser(), frame.getData());
          ConversationId group = ConversationWire.id("group:" + change.getGroupId());
          return new Deliver(at, null, group, change.getRemovedCount() == 0, false, size);
        }
        boolean unreadable = frame.getType() == CommandType.UNKNOWN;
        return new Deliver(at, ConversationWire.event(frame), null, false, unreadable, size);
      } catch (Wire.Malformed e) {
        return new Deliver(at, null, null, false, true, size);
      }
    }
  }

  /** A BEGIN other than RESUMED. */
  record Begin(Cursor at, boolean fresh) implements Input {}

  /** The end of a stream. */
  record End(StreamId stream) implements Input {}
}
