package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConversationsReply;
import im.holdfast.protocol.HistoryReply;
import im.holdfast.protocol.MarkCommand;
import im.holdfast.protocol.MessageCommand;
import im.holdfast.protocol.MessagesCommand;
import java.io.IOException;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Test;

/** How the client runs a live list or timeline, against a scripted server. The conformance cases test their rules. */
class LiveViewTest extends Scripted {
  private static final ConversationId WITH_BOB = ConversationId.user("bob");

  private final Observer.Live<Timeline.State> told = new Observer.Live<>();

  private static HistoryReply.Builder page(boolean more, long... seqs) {
    var page = HistoryReply.newBuilder().setMore(more);
    for (long seq : seqs) {
      var message = MessageCommand.newBuilder().setSenderId("bob").setReceiverId("alice").setContent("m" + seq);
      page.addEntries(Wire.command(CommandType.MESSAGE, message).toBuilder().setCursor(Peer.at(INBOX, seq)));
    }
    return page;
  }

  /** A list of one conversation, with bob, which reaches to 120. */
  private static ConversationsReply.Builder list(int unread) {
    return ConversationsReply.newBuilder().setInboxAsOf(Peer.at(INBOX, 120)).setTotalUnread(unread).addConversations(
        im.holdfast.protocol.Conversation.newBuilder()
            .setId("user:bob").setLastSeq(120).setUnread(unread).setAsOf(Peer.at(INBOX, 120)));
  }

  private static List<Long> seqs(Timeline.State state) {
    return state.messages().stream().map(message -> message.cursor().seq()).toList();
  }

  /** Opens a timeline that has the message 120, and older ones to load. */
  private Timeline open(Peer peer) throws IOException {
    var opening = client.conversations().openTimeline(WITH_BOB, told);
    peer.answer(peer.expect(CommandType.MESSAGES), page(true, 120));
    assertEquals(List.of(120L), seqs(Await.next(told.states)));
    return Await.value(opening);
  }

  @Test
  void aDeliveryThatPassesTheFirstReplyIsCountedOnce() throws Exception {
    Peer peer = online(builder().onUpdate(seen.updates::add));
    var opening = client.conversations().openList(state -> {});
    Command request = peer.expect(CommandType.CONVERSATIONS);
    peer.deliver(INBOX, 121, 122);
    peer.answer(request, list(3));
    ConversationList list = Await.value(opening);
    assertEquals(5, list.totalUnread());
    assertEquals("m122", list.rows().get(0).last().orElseThrow().content());
    assertEquals(list.state(), Await.value(list.loadMore()));
    expectNoCommand(peer);
  }

  @Test
  void aFirstLoadThatFailsEndsTheCallAndIsNotRepeated() throws Exception {
    Peer peer = online(builder());
    var opening = client.conversations().openTimelineAround(WITH_BOB, new MessageRef("bob", "gone"), 10, told);
    peer.refuse(peer.expect(CommandType.MESSAGES), Code.UNAVAILABLE);
    Command request = peer.expect(CommandType.MESSAGES);
    assertEquals("gone", MessagesCommand.parseFrom(request.getData()).getAround().getUuid());
    peer.refuse(request, Code.NOT_FOUND);
    assertEquals(Code.NOT_FOUND, Await.failure(Refused.class, opening).code());
    peer.begin(INBOX, 200, BeginReason.TRIMMED);
    expectNoCommand(peer);
    assertTrue(told.states.isEmpty() && told.failures.isEmpty());
  }

  @Test
  void aLaterFailureIsReportedAndRetried() throws Exception {
    Peer peer = online(builder());
    var older = open(peer).loadOlder();
    peer.refuse(peer.expect(CommandType.MESSAGES), Code.INTERNAL);
    assertEquals(Code.INTERNAL, Await.failure(Refused.class, older).code());
    assertEquals(Code.INTERNAL, assertInstanceOf(Refused.class, Await.next(told.failures)).code());

    peer.answer(peer.expect(CommandType.MESSAGES), page(false).addEntries(Command.getDefaultInstance())); // No cursor.
    Await.next(told.failures);
    peer.answer(peer.expect(CommandType.MESSAGES), page(false, 90));
    Timeline.State state = Await.next(told.states);
    assertEquals(List.of(90L, 120L), seqs(state));
    assertFalse(state.hasOlder());
  }

  @Test
  void aLoadOutlivesItsConnection() throws Exception {
    Peer first = online(builder());
    Timeline timeline = open(first);
    var older = timeline.loadOlder();
    first.expect(CommandType.MESSAGES);
    first.cut();
    Peer second = accept();
    second.login();
    second.begin(INBOX, 120, BeginReason.RESUMED);
    second.deliver(INBOX, 121);
    second.answer(second.expect(CommandType.MESSAGES), page(false, 90));
    assertEquals(List.of(90L, 120L, 121L), seqs(Await.value(older)));
    timeline.markRead();
    assertEquals(Peer.at(INBOX, 121), MarkCommand.parseFrom(second.expect(CommandType.MARK).getData()).getAt());
    assertTrue(told.failures.isEmpty());
  }

  @Test
  void aCommitMayOpenATimelineAndItsListenerMayLoad() throws Exception {
    CompletableFuture<Timeline> opened = new CompletableFuture<>();
    Peer peer = online(builder().onUpdate(update -> {
      if (update.cursor().seq() == 121) {
        opened.complete(client.conversations().openTimeline(WITH_BOB, state -> {
          told.changed(state.hasOlder() ? opened.join().loadOlder().join() : state);
        }).get());
      }
    }));
    peer.deliver(INBOX, 121, 122);
    peer.answer(peer.expect(CommandType.MESSAGES), page(true, 121));
    Command older = peer.expect(CommandType.MESSAGES);
    peer.deliver(INBOX, 123);
    peer.answer(older, page(false, 90));
    assertEquals(90L, seqs(Await.next(told.states)).get(0));
    Await.until("the deliveries", () -> seqs(opened.join().state()).equals(List.of(90L, 121L, 122L, 123L)));
  }

  @Test
  void aCommitThatFailsButWentThroughIsNotMissed() throws Exception {
    AtomicReference<Cursor> stored = new AtomicReference<>();
    Peer peer = online(builder().store(new Store() {
      @Override
      public Collection<Cursor> cursors() {
        return stored.get() == null ? List.of() : List.of(stored.get());
      }

      @Override
      public void commit(Update update) throws IOException {
        stored.set(update.cursor());
        if (update.cursor().seq() == 121) {
          throw new IOException("the answer was lost");
        }
      }
    }));
    Timeline timeline = open(peer);
    peer.deliver(INBOX, 121);
    peer.answer(peer.expect(CommandType.MESSAGES), page(true, 121, 120));
    peer.answer(peer.expect(CommandType.SUBSCRIBE));
    peer.begin(INBOX, 121, BeginReason.RESUMED);
    peer.deliver(INBOX, 122);
    Await.until("both messages", () -> seqs(timeline.state()).equals(List.of(120L, 121L, 122L)));
  }

  @Test
  void closingEndsTheLoadsAndTheUpdates() throws Exception {
    Peer peer = online(builder());
    Timeline timeline = open(peer);
    var older = timeline.loadOlder();
    Command request = peer.expect(CommandType.MESSAGES);
    timeline.close();
    assertEquals(Code.CANCELLED, Await.failure(Refused.class, older).code());
    assertEquals(Code.CANCELLED, Await.failure(Refused.class, timeline.loadNewer()).code());
    peer.answer(request, page(false, 90));
    peer.deliver(INBOX, 121);
    expectNoCommand(peer);
    assertEquals(List.of(120L), seqs(timeline.state()));
    assertTrue(told.states.isEmpty());

    var unanswered = open(peer).loadOlder();
    peer.expect(CommandType.MESSAGES);
    peer.close(4003);
    Await.failure(Closed.class, unanswered);
    assertTrue(told.failures.isEmpty());
  }

  @Test
  void theOpenViewsAreBoundedAndACancelledOneMakesRoom() throws Exception {
    Peer peer = online(builder());
    CompletableFuture<Timeline> last = null;
    for (int i = 0; i < LiveViews.MAX_OPEN; i++) {
      last = client.conversations().openTimeline(WITH_BOB, state -> {});
      peer.expect(CommandType.MESSAGES);
    }
    var beyond = client.conversations().openList(state -> {});
    assertEquals(Code.RESOURCE_EXHAUSTED, Await.failure(Refused.class, beyond).code());
    last.cancel(false);
    expectNoCommand(peer);
    assertEquals(WITH_BOB, open(peer).conversation());
  }
}
