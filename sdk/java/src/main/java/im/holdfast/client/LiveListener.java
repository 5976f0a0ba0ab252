package im.holdfast.client;

/**
 * Is told about a {@link ConversationList} or a {@link Timeline}. It runs on the callback thread.
 *
 * @param <S> the state that it is given
 */
@FunctionalInterface
public interface LiveListener<S> {
  /** Takes the state, after the first load and each change. A listener that falls behind gets only the latest. */
  void changed(S state);

  /** Is told that a read has failed, so the state may be behind until a retry succeeds. By default that is logged. */
  default void failed(HoldfastException cause) {
    Log.WARNING.log("Cannot bring a conversation list or timeline up to date", cause);
  }
}
