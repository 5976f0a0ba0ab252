package im.holdfast.client;

/** Is told about the users that {@link HoldfastClient#watch} has added. It runs on the callback thread. */
@FunctionalInterface
public interface PresenceListener {
  /** Takes a user's presence, first and after each change. A listener that falls behind gets only the latest. */
  void changed(Presence presence);

  /** Is told that the server no longer lets a user be watched. By default that is logged. */
  default void ended(String userId, HoldfastException.Refused cause) {
    Log.INFO.log("The watch of " + userId + " has ended: " + cause.getMessage(), null);
  }
}
