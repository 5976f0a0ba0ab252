package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.protocol.AmendCommand;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.Edit;
import im.holdfast.protocol.LeaveCommand;
import im.holdfast.protocol.MarkCommand;
import im.holdfast.protocol.MembersCommand;
import im.holdfast.protocol.React;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/**
 * The conversations of a client's user: a live list, live timelines, and single calls.
 *
 * <p>The calls behave as those of {@link HoldfastClient} do, and are repeated over reconnects. A server without the
 * feature "conversations" refuses them with {@link Code#UNIMPLEMENTED}. The amendments and settings of one conversation
 * take effect in the order of the calls. A message is named by its cursor, from {@link ChatMessage#cursor} or a send;
 * if the server's store has lost that entry, the call fails with {@link Code#FAILED_PRECONDITION}.
 */
public final class Conversations {
  private static final int DEFAULT_PAGE_SIZE = 50;
  private static final int MAX_REACTION_BYTES = 64;

  private final HoldfastClient client;
  private final LiveViews views;
  private final Turns<ConversationId> turns = new Turns<>();

  Conversations(HoldfastClient client, LiveViews views) {
    this.client = client;
    this.views = views;
  }

  /** Opens a live list with pages of 50 rows, as {@link #openList(int, LiveListener)} does. */
  public CompletableFuture<ConversationList> openList(LiveListener<ConversationList.State> listener) {
    return openList(DEFAULT_PAGE_SIZE, listener);
  }

  /**
   * Opens a list that stays up to date until it is closed, and gives it once its first page is loaded.
   *
   * @param pageSize from 1 to 200
   */
  public CompletableFuture<ConversationList> openList(int pageSize, LiveListener<ConversationList.State> listener) {
    checkPageSize(pageSize, ConversationQuery.MAX_ROWS);
    Objects.requireNonNull(listener, "listener");
    return client.start(call -> views.open(call, user -> new ListMachine(user, pageSize, Limits.DEFAULT),
        listener, view -> new ConversationList(client, view)));
  }

  /** Opens a live timeline at the newest messages, with pages of 50. */
  public CompletableFuture<Timeline> openTimeline(ConversationId conversation, LiveListener<Timeline.State> listener) {
    return openTimeline(conversation, DEFAULT_PAGE_SIZE, listener);
  }

  /**
   * Opens a timeline that stays up to date until it is closed, and gives it once the newest messages are loaded.
   *
   * @param pageSize from 1 to 500
   */
  public CompletableFuture<Timeline> openTimeline(
      ConversationId conversation, int pageSize, LiveListener<Timeline.State> listener) {
    return open(conversation, null, pageSize, listener);
  }

  /**
   * Opens a live timeline at a message and those on both sides of it. It fails with {@link Code#NOT_FOUND} if history
   * does not have the message.
   *
   * @param pageSize from 1 to 500
   */
  public CompletableFuture<Timeline> openTimelineAround(
      ConversationId conversation, MessageRef message, int pageSize, LiveListener<Timeline.State> listener) {
    return open(conversation, Objects.requireNonNull(message, "message"), pageSize, listener);
  }

  private CompletableFuture<Timeline> open(
      ConversationId conversation, MessageRef around, int pageSize, LiveListener<Timeline.State> listener) {
    Objects.requireNonNull(conversation, "conversation");
    checkPageSize(pageSize, MessageQuery.MAX_MESSAGES);
    Objects.requireNonNull(listener, "listener");
    return client.start(call -> views.open(
        call, user -> new TimelineMachine(user, conversation, pageSize, around, Limits.DEFAULT),
        listener, view -> new Timeline(client, conversation, view)));
  }

  /** Reads a page of conversations once. */
  public CompletableFuture<ConversationPage> list(ConversationQuery query) {
    Command command = Wire.command(CommandType.CONVERSATIONS, query.command.toBuilder());
    return read(command, reply -> ConversationWire.conversations(query, reply));
  }

  /** Reads a page of one conversation's messages once. */
  public CompletableFuture<MessagePage> messages(ConversationId conversation, MessageQuery query) {
    var body = query.command.toBuilder().setConversation(conversation.name());
    return read(Wire.command(CommandType.MESSAGES, body), ConversationWire::messages);
  }

  /**
   * Reads a page of the members of one of the user's groups, with how far each has read.
   *
   * @param limit the most members wanted; the server gives 1,000 for 0, and never more
   * @param pageToken from the page before, or empty for the first
   */
  public CompletableFuture<MemberPage> members(ConversationId group, int limit, String pageToken) {
    var body = MembersCommand.newBuilder().setConversation(checkGroup(group))
        .setLimit(ConversationWire.checkLimit(limit)).setPageToken(pageToken);
    return read(Wire.command(CommandType.MEMBERS, body), ConversationWire::members);
  }

  /** Marks the conversation as read up to and including a message, on all devices. The mark never goes back. */
  public CompletableFuture<Void> markRead(ConversationId conversation, Cursor message) {
    Command command = Wire.command(CommandType.MARK, MarkCommand.newBuilder()
        .setConversation(conversation.name()).setReadSeq(message.seq()).setAt(Wire.encode(message)));
    return client.start(call -> FeatureCommand.write(call, command));
  }

  /** Replaces both the content and the extra of one of the user's messages, within the server's amend window. */
  public CompletableFuture<Void> edit(ConversationId conversation, Cursor message, String content, ByteString extra) {
    var edit = Edit.newBuilder().setContent(Text.checkUnicode("the content", content)).setExtra(extra);
    return amend(conversation, message, AmendCommand.newBuilder().setEdit(edit));
  }

  /** Takes one of the user's messages back, within the server's amend window. */
  public CompletableFuture<Void> recall(ConversationId conversation, Cursor message) {
    return amend(conversation, message, AmendCommand.newBuilder().setRecall(true));
  }

  /**
   * Adds the user's reaction to a message.
   *
   * @param key such as an emoji: 1 to 64 bytes of UTF-8 without control characters
   */
  public CompletableFuture<Void> react(ConversationId conversation, Cursor message, String key) {
    return amend(conversation, message, reaction(key, false));
  }

  /** Takes the user's reaction to a message away. */
  public CompletableFuture<Void> unreact(ConversationId conversation, Cursor message, String key) {
    return amend(conversation, message, reaction(key, true));
  }

  /** Mutes, pins, hides or blocks a conversation, or undoes that, on all of the user's devices. */
  public CompletableFuture<Void> configure(ConversationId conversation, SettingsChange change) {
    var body = change.command.toBuilder().setConversation(conversation.name());
    return writeInTurn(conversation, Wire.command(CommandType.CONFIGURE, body));
  }

  /** Removes the user from a group. */
  public CompletableFuture<Void> leave(ConversationId group) {
    Command command = Wire.command(CommandType.LEAVE, LeaveCommand.newBuilder().setConversation(checkGroup(group)));
    return writeInTurn(group, command);
  }

  private static AmendCommand.Builder reaction(String key, boolean remove) {
    Text.checkName("the reaction's key", key, MAX_REACTION_BYTES);
    return AmendCommand.newBuilder().setReact(React.newBuilder().setKey(key).setRemove(remove));
  }

  /** Sends an amendment. Its uuid stays the same over retries, so that a late repeat cannot undo a later change. */
  private CompletableFuture<Void> amend(ConversationId conversation, Cursor message, AmendCommand.Builder body) {
    body.setUuid(UUID.randomUUID().toString()).setConversation(conversation.name())
        .setSeq(message.seq()).setAt(Wire.encode(message));
    return writeInTurn(conversation, Wire.command(CommandType.AMEND, body));
  }

  private CompletableFuture<Void> writeInTurn(ConversationId conversation, Command command) {
    return client.start(call -> turns.take(conversation, call, () -> FeatureCommand.write(call, command)));
  }

  private <T> CompletableFuture<T> read(Command command, Function<Command, T> decode) {
    return client.start(call -> FeatureCommand.read(call, command, reply -> call.succeed(decode.apply(reply))));
  }

  private static String checkGroup(ConversationId conversation) {
    if (!conversation.isGroup()) {
      throw new IllegalArgumentException("the conversation is not a group's");
    }
    return conversation.name();
  }

  private static void checkPageSize(int pageSize, int max) {
    if (pageSize < 1 || pageSize > max) {
      throw new IllegalArgumentException("the page size must be from 1 to " + max);
    }
  }
}
