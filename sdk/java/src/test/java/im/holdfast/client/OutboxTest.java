package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.ConfirmCommand;
import im.holdfast.protocol.ConfirmReply;
import im.holdfast.protocol.LoginReply;
import im.holdfast.protocol.MessageCommand;
import im.holdfast.protocol.OutboxRecord;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Tests the rules of "The outbox" in docs/clients.md. A message's content is its ID. */
class OutboxTest extends Scripted {
  private static final long HOUR = Duration.ofHours(1).toMillis();

  private final MapOutboxStore store = new MapOutboxStore();
  private Outbox outbox;
  private volatile List<OutboxMessage> told = List.of();

  private void open() {
    outbox = Await.value(client.openOutbox(store, messages -> told = messages));
  }

  private Peer openOnline() throws Exception {
    Peer peer = online(builder(), offering());
    open();
    return peer;
  }

  private static Draft draft(String id) {
    return Draft.of(BOB, id).withId(id);
  }

  private void add(String... ids) {
    for (String id : ids) {
      assertEquals(OutboxMessage.State.SENDING, Await.value(outbox.send(draft(id))).state());
    }
  }

  /** Saves a message as an earlier process would have. Its attempt was so long ago, or if that is null, never. */
  private void leave(String id, StreamId to, long position, Long ago) {
    store.records.put(id, OutboxRecord.newBuilder().setMessage(Wire.encode(Draft.of(to, id).withId(id)))
        .setPosition(position).setCreatedAt(1).setAttemptedAt(ago == null ? 0 : System.currentTimeMillis() - ago)
        .build().toByteString());
  }

  private static Command expectMessage(Peer peer, String id) throws IOException {
    Command command = peer.expect(CommandType.MESSAGE);
    assertEquals(id, MessageCommand.parseFrom(command.getData()).getUuid());
    return command;
  }

  private static void acknowledge(Peer peer, String id, long seq) throws IOException {
    peer.write(Peer.replyTo(expectMessage(peer, id)).setCursor(Peer.at(INBOX, seq)));
  }

  private void expectListed(String... wanted) throws Exception {
    Await.equal(List.of(wanted), () -> told.stream().map(m -> m.id() + " " + m.state()).toList());
  }

  private Throwable error() {
    return told.get(0).error().orElseThrow();
  }

  @Test
  void aMessageIsSavedOfflineAndListedUntilItsOwnCopyIsCommitted() throws Exception {
    Peer peer = start(builder());
    open();
    add("one", "two");
    assertEquals(0, store.get("one").getAttemptedAt());
    assertTrue(store.get("one").getPosition() < store.get("two").getPosition());
    peer.login();
    peer.begin(INBOX, 120, BeginReason.FRESH);
    Command first = expectMessage(peer, "one");
    assertTrue(store.get("one").getAttemptedAt() > 0);
    assertEquals(0, store.get("two").getAttemptedAt());
    peer.write(Peer.replyTo(first).setCursor(Peer.at(INBOX, 121)));
    expectListed("one SENT", "two SENDING");
    assertEquals(121, told.get(0).cursor().orElseThrow().seq());

    peer.deliver(INBOX, 121, 122);
    expectListed("two SENDING");
    acknowledge(peer, "two", 122); // Its copy has come first.
    expectListed();
    Await.equal(Set.of(), store.records::keySet);
  }

  @Test
  void aMessageThatWasNeverAttemptedIsSentWhateverItsAgeInTheOrderOfPositions() throws Exception {
    leave("a", BOB, 3, null);
    leave("b", BOB, 1, null);
    leave("c", BOB, Long.MAX_VALUE / 2, null);
    Peer peer = openOnline();
    add("d");
    assertEquals(Long.MAX_VALUE / 2 + 1, store.get("d").getPosition());
    for (String id : List.of("b", "a", "c", "d")) {
      acknowledge(peer, id, 121);
    }
  }

  @ParameterizedTest(name = "past the window: {0}")
  @ValueSource(booleans = {false, true})
  void anAttemptOfThisProcessIsRepeatedWithinTheWindowAndConfirmedAfterIt(boolean late) throws Exception {
    Peer first = openOnline();
    add("one");
    expectMessage(first, "one");
    first.cut();
    Peer second = accept();
    if (late) {
      Thread.sleep(1000); // The dedupe window has to pass, and the client reads the real clock.
      second.login(offering().setDedupeSeconds(1));
      second.answer(second.expect(CommandType.CONFIRM),
          ConfirmReply.newBuilder().setStored(true).setCursor(Peer.at(INBOX, 121)));
    } else {
      second.login(offering());
      acknowledge(second, "one", 121);
    }
    expectListed("one SENT");
    expectNoCommand(second);
  }

  @Test
  void afterARestartAMessageThatWasStoredIsNotSentAgain() throws Exception {
    leave("one", BOB, 1, HOUR);
    Peer peer = openOnline();
    peer.refuse(peer.expect(CommandType.CONFIRM), Code.UNAVAILABLE);
    Command command = peer.expect(CommandType.CONFIRM);
    ConfirmCommand asked = ConfirmCommand.parseFrom(command.getData());
    assertEquals("user:bob one", asked.getConversation() + " " + asked.getUuid());
    assertEquals(1, asked.getAgeMs() / HOUR);
    peer.answer(command, ConfirmReply.newBuilder().setStored(true)); // Its own copy is gone, so it is not listed.
    Await.equal(Set.of(), store.records::keySet);
    expectListed();
    expectNoCommand(peer);
  }

  @Test
  void aMessageThatWasNotStoredIsSentAsIfForTheFirstTime() throws Exception {
    leave("one", BOB, 1, HOUR);
    Peer peer = openOnline();
    long asked = System.currentTimeMillis();
    peer.answer(peer.expect(CommandType.CONFIRM), ConfirmReply.newBuilder());
    Command send = expectMessage(peer, "one");
    assertTrue(store.get("one").getAttemptedAt() >= asked);
    peer.refuse(send, Code.PERMISSION_DENIED);
    expectListed("one FAILED");
    assertInstanceOf(Refused.class, error());
  }

  @ParameterizedTest(name = "{0}, {1} s ago")
  @CsvSource({
      "OUT_OF_RANGE, 60, true", "OUT_OF_RANGE, 541, false", "OUT_OF_RANGE, -600, false", "PERMISSION_DENIED, 60, true",
      "UNIMPLEMENTED, 60, true", "UNIMPLEMENTED, 541, false", ", 60, true", ", 541, false"})
  void ifTheServerCannotTellTheClockDecides(Code answer, long seconds, boolean resent) throws Exception {
    leave("one", answer == null ? StreamId.topic("prices") : BOB, 1, seconds * 1000);
    Peer peer = openOnline();
    for (int left = answer == null ? 0 : answer == Code.UNIMPLEMENTED ? 9 : 1; left > 0; left--) {
      Command command = peer.expect(CommandType.CONFIRM);
      assertEquals(seconds < 0, ConfirmCommand.parseFrom(command.getData()).getAgeMs() > HOUR);
      peer.refuse(command, answer);
    }
    if (resent) {
      acknowledge(peer, "one", 121);
      expectListed("one SENT");
    } else {
      expectListed("one FAILED");
      assertInstanceOf(OutcomeUnknown.class, error());
      expectNoCommand(peer);
    }
  }

  @Test
  void anUnknownOutcomeSurvivesARestartAndItsRetryAsksFirst() throws Exception {
    Peer peer = openOnline();
    add("one");
    peer.refuse(expectMessage(peer, "one"), Code.INTERNAL);
    expectListed("one FAILED");
    outbox.close();
    open();
    Throwable restored = outbox.messages().get(0).error().orElseThrow();
    assertEquals("outcome unknown: INTERNAL: because", assertInstanceOf(OutcomeUnknown.class, restored).getMessage());
    expectNoCommand(peer);
    Await.value(outbox.retry("one"));
    peer.expect(CommandType.CONFIRM);
    assertFalse(store.get("one").getFailed());
  }

  @Test
  void aRefusalAfterAnAttemptWithoutAnAnswerIsAnUnknownOutcome() throws Exception {
    Peer peer = openOnline();
    add("one");
    peer.refuse(expectMessage(peer, "one"), Code.UNAVAILABLE);
    peer.refuse(expectMessage(peer, "one"), Code.PERMISSION_DENIED);
    expectListed("one FAILED");
    assertInstanceOf(OutcomeUnknown.class, error());
  }

  @Test
  void aFailedMessageHoldsUpNoOtherAndItsRetryGoesLast() throws Exception {
    Peer peer = openOnline();
    add("one", "two", "three");
    peer.refuse(expectMessage(peer, "one"), Code.PERMISSION_DENIED);
    Command second = expectMessage(peer, "two");
    OutboxRecord failed = store.get("one");
    assertEquals(List.of(true, 7, "because", 0L),
        List.of(failed.getFailed(), failed.getCode(), failed.getMsg(), failed.getAttemptedAt()));
    assertEquals(Code.FAILED_PRECONDITION, Await.failure(Refused.class, outbox.retry("two")).code());
    Await.value(outbox.retry("one"));
    expectListed("two SENDING", "three SENDING", "one SENDING");
    peer.write(Peer.replyTo(second).setCursor(Peer.at(INBOX, 121)));
    acknowledge(peer, "three", 122);
    acknowledge(peer, "one", 123);
  }

  @Test
  void onlyAFailedOrUnattemptedMessageCanBeDiscarded() throws Exception {
    Peer peer = openOnline();
    add("one", "two");
    Command first = expectMessage(peer, "one");
    assertEquals(Code.FAILED_PRECONDITION, Await.failure(Refused.class, outbox.discard("one")).code());
    assertEquals(Code.NOT_FOUND, Await.failure(Refused.class, outbox.discard("none")).code());
    Await.value(outbox.discard("two"));
    peer.refuse(first, Code.INTERNAL);
    expectListed("one FAILED");
    Await.value(outbox.discard("one"));
    expectListed();
    assertEquals(Set.of(), store.records.keySet());
    expectNoCommand(peer);
  }

  @Test
  void aStoreThatFailsLosesNothingAndSendsNothingUnsaved() throws Exception {
    Peer peer = openOnline();
    store.refusesPut = record -> true;
    assertSame(store.failure, Await.failure(IOException.class, outbox.send(draft("one"))));
    store.refusesPut = record -> record.getAttemptedAt() != 0;
    add("one");
    expectListed("one FAILED");
    assertSame(store.failure, error());
    expectNoCommand(peer);

    store.refusesPut = record -> false;
    store.refusesDelete = true;
    assertSame(store.failure, Await.failure(IOException.class, outbox.discard("one")));
    Await.value(outbox.retry("one"));
    acknowledge(peer, "one", 121);
    expectListed("one SENT");
    outbox.close();
    open();
    peer.expect(CommandType.CONFIRM);
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "not protobuf"})
  void anUnreadableRecordStaysAndFailsTheOpening(String record) throws Exception {
    leave("good", BOB, 1, null);
    store.records.put("bad", ByteString.copyFromUtf8(record));
    Peer peer = online(builder());
    Refused refused = Await.failure(Refused.class, client.openOutbox(store, messages -> {}));
    assertTrue(refused.getMessage().startsWith("DATA_LOSS: the outbox's record \"bad\""), refused.getMessage());
    expectNoCommand(peer);
    assertEquals(record, store.records.remove("bad").toStringUtf8());
    open();
    expectMessage(peer, "good");
  }

  @Test
  void closingLeavesTheWaitingMessagesAndSendsNoMore() throws Exception {
    Peer peer = openOnline();
    assertEquals(Code.FAILED_PRECONDITION, Await.failure(Refused.class, client.openOutbox(store, m -> {})).code());
    add("one");
    Command first = expectMessage(peer, "one");
    CompletableFuture<OutboxMessage> last = outbox.send(draft("two"));
    outbox.close();
    Await.value(last);
    assertEquals(Code.CANCELLED, Await.failure(Refused.class, outbox.send(draft("three"))).code());
    peer.write(Peer.replyTo(first).setCursor(Peer.at(INBOX, 121)));
    expectNoCommand(peer);
    assertEquals(Set.of("one", "two"), store.records.keySet());
    assertEquals(0, store.get("two").getAttemptedAt());
  }

  @ParameterizedTest(name = "{1} of {0} bytes")
  @CsvSource({"1, 1000", "60000, 279"})
  void itHolds1000MessagesAnd16MiB(int size, int count) throws Exception {
    start(builder());
    open();
    Draft draft = Draft.of(BOB, "x".repeat(size));
    IntStream.range(0, count).mapToObj(i -> outbox.send(draft.withId("m" + i))).toList().forEach(Await::value);
    assertEquals(Code.RESOURCE_EXHAUSTED, Await.failure(Refused.class, outbox.send(draft)).code());
    assertEquals("m0", Await.value(outbox.send(draft.withId("m0"))).id());
    assertEquals(Code.INVALID_ARGUMENT, Await.failure(Refused.class, outbox.send(BOB, "x".repeat(64 << 10))).code());
    assertEquals(count, store.records.size());
  }

  @Test
  void aSentMessageOfATopicThatIsNotFollowedLeavesOnceItIsReported() throws Exception {
    Peer peer = online(builder());
    List<OutboxMessage.State> states = new CopyOnWriteArrayList<>();
    outbox = Await.value(client.openOutbox(store, messages -> messages.forEach(m -> states.add(m.state()))));
    Await.value(outbox.send(Draft.of(StreamId.topic("prices"), "one").withId("one")));
    peer.write(Peer.replyTo(expectMessage(peer, "one")).setCursor(Peer.at("topic:prices", 5)));
    Await.equal(List.of(), outbox::messages);
    assertEquals(OutboxMessage.State.SENT, states.get(states.size() - 1));
  }

  @ParameterizedTest
  @CsvSource({"topic:prices, false", "topic:prices, true", "group:team, true"})
  void aSentMessageLeavesWhenItsStreamIsUnsubscribedOrEnded(String stream, boolean ended) throws Exception {
    Peer peer = openOnline();
    StreamId to = Wire.stream(stream);
    if (to.kind() == StreamId.Kind.TOPIC) {
      client.subscribe("prices", Recovery.REPLAY);
      peer.answer(peer.expect(CommandType.SUBSCRIBE));
    }
    peer.begin(stream, 4, BeginReason.FRESH);
    Await.value(outbox.send(Draft.of(to, "one").withId("one")));
    peer.write(Peer.replyTo(expectMessage(peer, "one")).setCursor(Peer.at(stream, 5)));
    add("two");
    acknowledge(peer, "two", 121);
    expectListed("one SENT", "two SENT");
    if (ended) {
      peer.write(Command.newBuilder().setType(CommandType.END).setCode(Code.PERMISSION_DENIED.ordinal())
          .setCursor(Peer.at(stream, 4)));
    } else {
      client.unsubscribe("prices");
    }
    expectListed("two SENT");
  }

  @Test
  void addingAMessageAgainDoesNothingAndAnotherUnderItsIdIsRefused() throws Exception {
    Peer peer = openOnline();
    List.of(outbox.send(draft("one")), outbox.send(draft("one"))).forEach(Await::value);
    add("one");
    Draft other = Draft.of(BOB, "other").withId("one");
    assertEquals(Code.INVALID_ARGUMENT, Await.failure(Refused.class, outbox.send(other)).code());
    assertEquals("one", store.get("one").getMessage().getContent());
    acknowledge(peer, "one", 121);
    expectListed("one SENT");
    expectNoCommand(peer);
  }

  @Test
  void aRepeatDoesNotSucceedBeforeTheMessageIsSaved() throws Exception {
    Peer peer = openOnline();
    CompletableFuture<Boolean> refuses = new CompletableFuture<>();
    store.refusesPut = record -> Await.value(refuses);
    var calls = List.of(outbox.send(draft("one")), outbox.send(draft("one")));
    expectNoCommand(peer);
    refuses.complete(true);
    calls.forEach(call -> assertSame(store.failure, Await.failure(IOException.class, call)));
  }

  @Test
  void aRetryThatCannotBeSavedFailsAndTheMessageStaysFailed() throws Exception {
    Peer peer = openOnline();
    add("one");
    peer.refuse(expectMessage(peer, "one"), Code.PERMISSION_DENIED);
    expectListed("one FAILED");
    List<OutboxMessage> before = outbox.messages();
    store.refusesPut = record -> !record.getFailed();
    assertSame(store.failure, Await.failure(IOException.class, outbox.retry("one")));
    expectNoCommand(peer);
    assertEquals(before, outbox.messages());
    assertTrue(store.get("one").getFailed());
    store.refusesPut = record -> false;
    Await.value(outbox.retry("one"));
    expectMessage(peer, "one");
  }

  @Test
  void itListsThe100NewestSentMessages() throws Exception {
    Peer peer = openOnline();
    for (int i = 0; i <= 100; i++) {
      add("m" + i);
      acknowledge(peer, "m" + i, 121 + i);
    }
    expectListed(IntStream.rangeClosed(1, 100).mapToObj(i -> "m" + i + " SENT").toArray(String[]::new));
  }

  @Test
  void aCallbackMayWaitForTheOutboxAndAReplyNeedsTheFeature() throws Exception {
    MessageRef parent = new MessageRef("bob", "m1");
    Peer peer = online(builder().onUpdate(update -> {
      if (update.cursor().seq() == 121) {
        outbox.reply(draft("one"), parent).join();
      }
    }));
    open();
    peer.deliver(INBOX, 121);
    peer.answer(peer.expect(CommandType.REFRESH), LoginReply.newBuilder());
    expectListed("one FAILED");
    assertEquals(Optional.of(parent), told.get(0).replyTo());
    assertEquals(Code.UNIMPLEMENTED, assertInstanceOf(Refused.class, error()).code());
  }
}
