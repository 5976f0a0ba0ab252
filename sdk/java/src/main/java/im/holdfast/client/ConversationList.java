package im.holdfast.client;

import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * The user's conversations, kept up to date until {@link #close}. It holds at most 1,000 rows. Open one with
 * {@link Conversations#openList}.
 */
public final class ConversationList implements AutoCloseable {
  /**
   * The list at one moment.
   *
   * @param rows those loaded so far, without the hidden: pinned first, then the most recently active
   * @param totalUnread the unread of all conversations that are not muted, loaded or not: the number for a badge
   * @param hasMore whether {@link ConversationList#loadMore} can add rows
   */
  public record State(List<Conversation> rows, int totalUnread, boolean hasMore) {}

  private final HoldfastClient client;
  private final LiveView<State> view;

  ConversationList(HoldfastClient client, LiveView<State> view) {
    this.client = client;
    this.view = view;
  }

  /** The latest state. It may be ahead of what the listener has been given. */
  public State state() {
    return view.state();
  }

  /** The rows of the latest state. */
  public List<Conversation> rows() {
    return state().rows();
  }

  /** The total unread of the latest state. */
  public int totalUnread() {
    return state().totalUnread();
  }

  /** Loads another page, if there is one, and gives the state with it. */
  public CompletableFuture<State> loadMore() {
    return client.start(call -> view.load(call, Machine.Direction.OLDER));
  }

  /** Stops the updates. The listener is not called again, though a call that has begun may still be running. */
  @Override
  public void close() {
    view.close();
  }
}
