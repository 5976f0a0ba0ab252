package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.AmendCommand;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConfigureCommand;
import im.holdfast.protocol.LoginCommand;
import im.holdfast.protocol.LoginReply;
import im.holdfast.protocol.MarkCommand;
import im.holdfast.protocol.MessageCommand;
import im.holdfast.protocol.Receipt;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;

/** The login, the single calls and the events of conversations, against a scripted server. */
class ConversationCallTest extends Scripted {
  private static final ConversationId WITH_BOB = ConversationId.user("bob");
  private static final Cursor MESSAGE = new Cursor(ALICE, "e1", 7, 99);
  private static final MessageRef PARENT = new MessageRef("bob", "m1");

  private static void assertLacksFeature(Future<?> call) {
    Refused refused = Await.failure(Refused.class, call);
    assertEquals(Code.UNIMPLEMENTED, refused.code());
    assertEquals("UNIMPLEMENTED: the server lacks the feature \"conversations\" and must be upgraded",
        refused.getMessage());
  }

  private static Command.Builder receipt(long seq) {
    var event = im.holdfast.protocol.Event.newBuilder()
        .setConversation("user:bob").setReceipt(Receipt.newBuilder().setPeerReadSeq(7));
    return Wire.command(CommandType.EVENT, event).toBuilder().setCursor(Peer.at(INBOX, seq));
  }

  @Test
  void fromHeadIsSentOnlyWithoutAnInboxCursor() throws Exception {
    Peer first = start(builder().fromHead(true).onUpdate(seen.updates::add));
    assertTrue(first.login().getFromHead());
    first.begin(INBOX, 120, BeginReason.FRESH);
    seen.change(Change.Begin.class, ALICE);
    first.cut();
    assertFalse(accept().login().getFromHead());
  }

  @Test
  void fromHeadIsNotSentBeforeTheStoreHasBeenRead() throws Exception {
    Peer peer = start(builder().fromHead(true).store(new Store() {
      @Override
      public Collection<Cursor> cursors() {
        return List.of(MESSAGE);
      }

      @Override
      public void commit(Update update) {}
    }).onState(state -> {
      if (state instanceof ConnectionState.Connecting) {
        client.connect().join();
      }
    }));
    LoginCommand login = peer.login();
    assertEquals(List.of(), login.getResumeList());
    assertFalse(login.getFromHead());
  }

  @Test
  void aMarkNamesItsEntryAndIsRepeatedOverAReconnect() throws Exception {
    Peer first = online(builder());
    var marked = client.conversations().markRead(WITH_BOB, MESSAGE);
    Command original = first.expect(CommandType.MARK);
    assertEquals(MarkCommand.newBuilder().setConversation("user:bob").setReadSeq(7).setAt(Wire.encode(MESSAGE)).build(),
        MarkCommand.parseFrom(original.getData()));
    first.cut();
    Peer second = accept();
    second.login();
    Command repeat = second.expect(CommandType.MARK);
    assertEquals(original.getData(), repeat.getData());
    second.answer(repeat);
    Await.value(marked);
  }

  @Test
  void amendmentsAndSettingsTakeTurnsAndKeepTheirIds() throws Exception {
    Peer peer = online(builder());
    Conversations conversations = client.conversations();
    conversations.react(WITH_BOB, MESSAGE, "👍");
    conversations.configure(WITH_BOB, new SettingsChange().muted(false));
    var last = conversations.unreact(WITH_BOB, MESSAGE, "👍");
    conversations.recall(ConversationId.group("team"), MESSAGE);

    Command original = peer.expect(CommandType.AMEND);
    assertEquals("group:team", AmendCommand.parseFrom(peer.expect(CommandType.AMEND).getData()).getConversation());
    peer.refuse(original, Code.UNAVAILABLE);
    Command repeat = peer.expect(CommandType.AMEND);
    assertEquals(original.getData(), repeat.getData());
    peer.answer(repeat);

    Command configure = peer.expect(CommandType.CONFIGURE);
    assertEquals(ConfigureCommand.newBuilder().setConversation("user:bob").setMuted(false).build(),
        ConfigureCommand.parseFrom(configure.getData()));
    peer.refuse(configure, Code.PERMISSION_DENIED);

    Command removal = peer.expect(CommandType.AMEND);
    AmendCommand body = AmendCommand.parseFrom(removal.getData());
    assertTrue(body.getReact().getRemove());
    assertEquals(Wire.encode(MESSAGE), body.getAt());
    assertNotEquals(AmendCommand.parseFrom(original.getData()).getUuid(), body.getUuid());
    peer.answer(removal);
    Await.value(last);
  }

  @Test
  void anAmendmentThatMayHaveBeenMadeHasAnUnknownOutcome() throws Exception {
    Peer peer = online(builder());
    var edited = client.conversations().edit(WITH_BOB, MESSAGE, "new", ByteString.EMPTY);
    peer.refuse(peer.expect(CommandType.AMEND), Code.INTERNAL);
    Await.failure(OutcomeUnknown.class, edited);
  }

  @Test
  void aServerThatDoesNotOfferTheFeatureIsAskedOnce() throws Exception {
    Peer peer = online(builder());
    var page = client.conversations().list(ConversationQuery.firstPage());
    peer.refuse(peer.expect(CommandType.CONVERSATIONS), Code.UNIMPLEMENTED);
    assertLacksFeature(page);
    var list = client.conversations().openList(state -> {});
    peer.refuse(peer.expect(CommandType.CONVERSATIONS), Code.UNIMPLEMENTED);
    assertLacksFeature(list);
    var watched = client.watch(List.of("bob"));
    peer.refuse(peer.expect(CommandType.WATCH), Code.UNIMPLEMENTED);
    assertLacksFeature(watched);
    expectNoCommand(peer);
  }

  @Test
  void aServerThatOffersTheFeatureIsAskedEightTimesMore() throws Exception {
    Peer peer = online(builder(), offering());
    var left = client.conversations().leave(ConversationId.group("team"));
    for (int i = 0; i < 9; i++) {
      peer.refuse(peer.expect(CommandType.LEAVE), Code.UNIMPLEMENTED);
    }
    assertLacksFeature(left);
  }

  @Test
  void aReplyAsksAgainForTheFeatureAndKeepsItsTurn() throws Exception {
    Peer peer = online(builder());
    client.reply(Draft.of(BOB, "answer"), PARENT);
    client.send(BOB, "later");
    peer.answer(peer.expect(CommandType.REFRESH), offering());
    MessageCommand sent = MessageCommand.parseFrom(peer.expect(CommandType.MESSAGE).getData());
    assertEquals("answer", sent.getContent());
    assertEquals(ConversationWire.encode(PARENT), sent.getReplyTo());
  }

  @Test
  void aReplyIsNotSentOnceTheFeatureIsGone() throws Exception {
    Peer peer = online(builder(), offering());
    var refreshed = client.refresh();
    peer.answer(peer.expect(CommandType.REFRESH), LoginReply.newBuilder());
    Await.value(refreshed);
    var reply = client.reply(Draft.of(BOB, "answer"), PARENT);
    peer.answer(peer.expect(CommandType.REFRESH), LoginReply.newBuilder());
    assertLacksFeature(reply);
    expectNoCommand(peer);
  }

  @Test
  void anEventStaysAnUnknownUpdateAndReachesItsListener() throws Exception {
    BlockingQueue<Event> events = new LinkedBlockingQueue<>();
    Peer peer = online(builder().onUpdate(seen.updates::add).onEvent(events::add));
    peer.write(receipt(121).setData(ByteString.copyFrom(new byte[] {-1}))); // It cannot be read.
    peer.write(receipt(122));
    peer.deliver(INBOX, 123);
    assertEquals(CommandType.EVENT_VALUE, seen.change(Change.Unknown.class, ALICE).type());
    assertEquals(new Change.Unknown(CommandType.EVENT_VALUE, receipt(122).getData()),
        seen.change(Change.Unknown.class, ALICE));
    assertEquals(new Event.Receipt(WITH_BOB, 7), Await.next(events));
    Event.Posted posted = assertInstanceOf(Event.Posted.class, Await.next(events));
    assertEquals(WITH_BOB, posted.conversation());
    assertEquals("m123", posted.message().content());
  }

  @Test
  void anEventStoreCommitsTheEventWithItsCursor() throws Exception {
    BlockingQueue<List<Object>> commits = new LinkedBlockingQueue<>();
    Peer peer = online(builder().store(new EventStore() {
      @Override
      public Collection<Cursor> cursors() {
        return List.of();
      }

      @Override
      public void commit(Update update) {
        commits.add(List.of(update.cursor().seq()));
      }

      @Override
      public void commitEvent(Update update, Event event) {
        commits.add(List.of(update.cursor().seq(), event));
      }
    }));
    peer.write(receipt(121));
    assertEquals(List.of(120L), Await.next(commits));
    assertEquals(List.of(121L, new Event.Receipt(WITH_BOB, 7)), Await.next(commits));
  }
}
