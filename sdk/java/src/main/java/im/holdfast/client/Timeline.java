package im.holdfast.client;

import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * A run of one conversation's messages, kept up to date until {@link #close}. It holds at most 5,000 messages or
 * 16 MiB, and beyond that drops some at the end that did not grow. Open one with {@link Conversations#openTimeline}.
 */
public final class Timeline implements AutoCloseable {
  /**
   * The timeline at one moment.
   *
   * @param messages oldest first, without a hole; recalled ones keep their place
   * @param hasOlder whether the conversation has messages before these
   * @param hasNewer whether it has messages after these; while so, new ones appear only by {@link Timeline#loadNewer}
   */
  public record State(List<ChatMessage> messages, boolean hasOlder, boolean hasNewer) {}

  private final HoldfastClient client;
  private final ConversationId conversation;
  private final LiveView<State> view;

  Timeline(HoldfastClient client, ConversationId conversation, LiveView<State> view) {
    this.client = client;
    this.conversation = conversation;
    this.view = view;
  }

  /** The conversation that the timeline shows. */
  public ConversationId conversation() {
    return conversation;
  }

  /** The latest state. It may be ahead of what the listener has been given. */
  public State state() {
    return view.state();
  }

  /** The messages of the latest state. */
  public List<ChatMessage> messages() {
    return state().messages();
  }

  /** Loads a page of older messages, if there are any, and gives the state with it. */
  public CompletableFuture<State> loadOlder() {
    return client.start(call -> view.load(call, Machine.Direction.OLDER));
  }

  /** Loads a page of newer messages, if there are any, and gives the state with it. */
  public CompletableFuture<State> loadNewer() {
    return client.start(call -> view.load(call, Machine.Direction.NEWER));
  }

  /** Marks the conversation as read up to the newest message that the timeline has. An empty one marks nothing. */
  public CompletableFuture<Void> markRead() {
    List<ChatMessage> messages = messages();
    return messages.isEmpty()
        ? client.start(call -> call.succeed(null))
        : client.conversations().markRead(conversation, messages.get(messages.size() - 1).cursor());
  }

  /** Stops the updates. The listener is not called again, though a call that has begun may still be running. */
  @Override
  public void close() {
    view.close();
  }
}
