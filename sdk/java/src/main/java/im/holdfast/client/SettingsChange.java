package im.holdfast.client;

import im.holdfast.protocol.ConfigureCommand;

/**
 * A change to the user's own settings of a conversation, such as {@code new SettingsChange().muted(true)}. A setting
 * that it does not name stays as it is. It is immutable.
 */
public final class SettingsChange {
  final ConfigureCommand command;

  /** A change that names no setting yet. */
  public SettingsChange() {
    this(ConfigureCommand.newBuilder());
  }

  private SettingsChange(ConfigureCommand.Builder command) {
    this.command = command.build();
  }

  /** A copy that says whether to leave the conversation out of the total unread and of the offline hook. */
  public SettingsChange muted(boolean muted) {
    return new SettingsChange(command.toBuilder().setMuted(muted));
  }

  /** A copy that says whether the conversation sorts before those that are not pinned. */
  public SettingsChange pinned(boolean pinned) {
    return new SettingsChange(command.toBuilder().setPinned(pinned));
  }

  /** A copy that says whether to leave the conversation out of the list until its next message. */
  public SettingsChange hidden(boolean hidden) {
    return new SettingsChange(command.toBuilder().setHidden(hidden));
  }

  /** A copy that says whether to refuse the peer's messages, edits, reactions and watching. Not for a group. */
  public SettingsChange blocked(boolean blocked) {
    return new SettingsChange(command.toBuilder().setBlocked(blocked));
  }
}
