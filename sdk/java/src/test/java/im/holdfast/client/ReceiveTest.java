package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginReply;
import im.holdfast.protocol.SubscribeCommand;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class ReceiveTest extends Scripted {
  private static final String PRICES = "topic:prices";

  private final CountDownLatch release = new CountDownLatch(1);

  /** A client whose commit of 121 runs until the release. */
  private HoldfastClient.Builder blockingAt121() {
    return builder().onUpdate(update -> {
      seen.updates.add(update);
      if (update.cursor().seq() == 121) {
        release.await();
      }
    });
  }

  private static SubscribeCommand answerSubscribe(Peer peer) throws IOException {
    Command subscribe = peer.expect(CommandType.SUBSCRIBE);
    peer.write(Peer.replyTo(subscribe));
    return SubscribeCommand.parseFrom(subscribe.getData());
  }

  @Test
  void aDuplicateIsIgnoredAndAGapIsRepaired() throws Exception {
    Peer peer = online(builder().onUpdate(seen.updates::add));
    peer.deliver(INBOX, 120, 122, 121);
    assertEquals(Peer.at(INBOX, 120), answerSubscribe(peer).getResume());
    peer.begin(INBOX, 120, BeginReason.RESUMED);
    peer.deliver(INBOX, 121, 122);
    peer.live(INBOX, 122);
    seen.event(StreamEvent.Live.class, ALICE);
    assertEquals(List.of(120L, 121L, 122L), seen.updates.stream().map(u -> u.cursor().seq()).toList());
  }

  @Test
  void aNewEpochWithALowerSeqIsCommitted() throws Exception {
    Peer peer = online(builder().onUpdate(seen.updates::add));
    Update fresh = Await.next(seen.updates);
    assertEquals(Optional.empty(), fresh.previous());
    var begin = im.holdfast.protocol.Begin.newBuilder().setReason(BeginReason.NEW_EPOCH).setSnapshot(ByteString.EMPTY);
    peer.write(
        Wire.command(CommandType.BEGIN, begin).toBuilder().setCursor(Peer.at(INBOX, 3).toBuilder().setEpoch("e2")));
    var change = new Change.Begin(Change.Begin.Reason.NEW_EPOCH, Optional.of(ByteString.EMPTY));
    assertEquals(new Update(change, new Cursor(ALICE, "e2", 3, 0), Optional.of(fresh.cursor())),
        Await.next(seen.updates));
    assertTrue(change.continuityLost());
  }

  @ParameterizedTest(name = "seq {0}, snapshot {1}, flag {2}")
  @CsvSource({"0, false, false, false", "15, true, false, false", "15, false, true, true", "15, false, false, true"})
  void aBeginIsTruncatedUnlessItIsAtTheStartOrHasASnapshot(long seq, boolean snapshot, boolean flag, boolean want)
      throws Exception {
    Peer peer = start(builder().onUpdate(seen.updates::add));
    peer.login();
    var begin = im.holdfast.protocol.Begin.newBuilder().setReason(BeginReason.FRESH).setTruncated(flag);
    if (snapshot) {
      begin.setSnapshot(ByteString.EMPTY);
    }
    peer.write(Wire.command(CommandType.BEGIN, begin).toBuilder().setCursor(Peer.at(INBOX, seq)));
    assertEquals(want, Await.next(seen.updates).truncated());
  }

  @ParameterizedTest(name = "saved: {0}")
  @ValueSource(booleans = {false, true})
  void aFailedCommitResumesFromWhatTheStoreHolds(boolean saved) throws Exception {
    IOException failure = new IOException("disk");
    Peer peer = online(builder().store(new Store() {
      private List<Cursor> cursors = List.of();
      private int reads;

      @Override
      public Collection<Cursor> cursors() throws IOException {
        if (++reads == 2) { // The first reload fails too.
          throw failure;
        }
        return cursors;
      }

      @Override
      public void commit(Update update) throws IOException {
        if (update.cursor().seq() != 121 || saved) {
          cursors = List.of(update.cursor());
        }
        if (update.cursor().seq() == 121) {
          throw failure;
        }
      }
    }));
    peer.deliver(INBOX, 121, 122);
    assertSame(failure, seen.event(StreamEvent.Interrupted.class, ALICE).cause());
    peer.write(Peer.replyTo(peer.expect(CommandType.PAUSE)));
    assertEquals(Peer.at(INBOX, saved ? 121 : 120), answerSubscribe(peer).getResume());
  }

  @Test
  void aReconnectWaitsForTheRunningCommit() throws Exception {
    Peer first = start(blockingAt121());
    first.login(LoginReply.newBuilder().setHeartbeatSeconds(1)); // Only a write can find the cut during a commit.
    first.begin(INBOX, 120, BeginReason.FRESH);
    first.deliver(INBOX, 121, 122);
    assertEquals(List.of(120L, 121L), seen.seqs(2));
    CompletableFuture<ByteString> call = client.call(1000, ByteString.EMPTY);
    first.expect(CommandType.UNRECOGNIZED);
    first.cut();
    Await.failure(HoldfastException.OutcomeUnknown.class, call);
    expectNoDial();
    release.countDown();
    assertEquals(List.of(Peer.at(INBOX, 121)), accept().login().getResumeList());
    assertTrue(seen.updates.isEmpty());
  }

  @Test
  void aSlowCommitStopsTheReadingButNotTheConnection() throws Exception {
    Peer peer = start(blockingAt121().timeout(Duration.ofSeconds(4)));
    peer.login(LoginReply.newBuilder().setHeartbeatSeconds(1));
    peer.begin(INBOX, 120, BeginReason.FRESH);
    peer.deliver(INBOX, 121);
    assertEquals(List.of(120L, 121L), seen.seqs(2));
    CompletableFuture<Page> page = client.history(ALICE, 0, 0);
    peer.write(Peer.replyTo(peer.expect(CommandType.HISTORY)));
    for (int i = 0; i < 6; i++) { // Well past the timeout.
      peer.expect(CommandType.HEARTBEAT);
    }
    assertFalse(page.isDone());
    release.countDown();
    Await.value(page);
  }

  @Test
  void anEndOfStreamDuringACommitIsNoticed() throws Exception {
    Peer peer = online(blockingAt121().timeout(Duration.ofHours(1))); // No heartbeat will find it.
    peer.deliver(INBOX, 121);
    assertEquals(List.of(120L, 121L), seen.seqs(2));
    peer.cut();
    expectNoDial();
    release.countDown();
    assertEquals(List.of(Peer.at(INBOX, 121)), accept().login().getResumeList());
  }

  @Test
  void aCloseCodeBehindACommitIsObeyed() throws Exception {
    Peer peer = online(blockingAt121());
    peer.deliver(INBOX, 121);
    assertEquals(List.of(120L, 121L), seen.seqs(2));
    peer.deliver(INBOX, 122);
    peer.close(4004);
    expectNoDial();
    release.countDown();
    assertEquals(Closed.Reason.REPLACED, Await.failure(Closed.class, client.closed()).reason());
  }

  @Test
  void halfAMessageIsDroppedWithItsConnection() throws Exception {
    Peer first = online(builder().onUpdate(seen.updates::add));
    assertEquals(List.of(120L), seen.seqs(1));
    ByteString whole = Command.newBuilder().setTypeValue(77).setData(ByteString.copyFromUtf8("new"))
        .setCursor(Peer.at(INBOX, 121)).build().toByteString();
    first.write(Peer.BINARY, false, whole.substring(0, 5));
    first.cut();
    Peer second = accept();
    second.login();
    second.begin(INBOX, 120, BeginReason.RESUMED);
    second.write(Peer.BINARY, false, whole.substring(0, 5));
    second.write(Peer.PING, true, ByteString.EMPTY);
    second.write(0, true, whole.substring(5));
    assertEquals(new Change.Unknown(77, ByteString.copyFromUtf8("new")), Await.next(seen.updates).change());
  }

  @Test
  void aPermanentFailureStopsTheClient() throws Exception {
    PermanentException failure = new PermanentException("no");
    CompletableFuture<Void> called = new CompletableFuture<>();
    Peer peer = online(builder().onUpdate(update -> {
      called.complete(null);
      throw failure;
    }));
    Await.value(called); // A connection that is cut before the handler runs takes its updates with it.
    peer.cut();
    assertSame(failure, Await.failure(Closed.class, client.closed()).getCause());
    expectNoDial();
  }

  /** A client whose commit of 121 waits for a send. */
  private HoldfastClient.Builder sendingAt121() {
    return builder().onUpdate(update -> {
      if (update.cursor().seq() == 121) {
        client.send(BOB, "echo").thenApply(Cursor::seq).join();
      }
      seen.updates.add(update);
    });
  }

  @Test
  void aCommitThatWaitsForASendHasABoundedBacklog() throws Exception {
    Peer peer = online(sendingAt121());
    peer.deliver(INBOX, 121);
    Command send = peer.expect(CommandType.MESSAGE);
    var large = Command.newBuilder().setTypeValue(77).setData(ByteString.copyFrom(new byte[60_000]));
    for (long seq = 122; seq <= 500; seq++) { // It ignores PAUSE.
      peer.write(large.setCursor(Peer.at(INBOX, seq)));
    }
    peer.write(Peer.replyTo(send).setCursor(Peer.at(INBOX, 501)));

    long kept = answerSubscribe(peer).getResume().getSeq();
    assertTrue(121 < kept && kept < 500, "it resumes after " + kept);
    peer.begin(INBOX, kept, BeginReason.RESUMED);
    peer.deliver(INBOX, kept + 1);
    assertEquals(LongStream.rangeClosed(120, kept + 1).boxed().toList(), seen.seqs((int) kept - 118));
  }

  @ParameterizedTest(name = "the reply to PAUSE: {0}")
  @EnumSource(names = {"OK", "UNIMPLEMENTED"})
  void aCommitThatWaitsForASendPausesTheStreamAndKeepsWhatWasOnItsWay(Code code) throws Exception {
    Peer peer = online(sendingAt121());
    peer.deliver(INBOX, 121);
    Command send = peer.expect(CommandType.MESSAGE);
    peer.deliver(INBOX, LongStream.rangeClosed(122, 3000).toArray());
    Command pause = peer.expect(CommandType.PAUSE);
    assertEquals(INBOX, SubscribeCommand.parseFrom(pause.getData()).getStream());
    peer.refuse(pause, code);
    peer.write(Peer.replyTo(send).setCursor(Peer.at(INBOX, 3001)));

    assertEquals(Peer.at(INBOX, 3000), answerSubscribe(peer).getResume());
    assertEquals(LongStream.rangeClosed(120, 3000).boxed().toList(), seen.seqs(2881));
  }

  @Test
  void aCommitThatWaitsForASendOutlivesItsConnection() throws Exception {
    Peer first = online(sendingAt121());
    first.deliver(INBOX, 121);
    first.expect(CommandType.MESSAGE);
    first.cut();

    Peer second = accept();
    assertEquals(List.of(Peer.at(INBOX, 120)), second.login().getResumeList());
    second.begin(INBOX, 120, BeginReason.RESUMED);
    second.deliver(INBOX, 121, 122);
    second.write(Peer.replyTo(second.expect(CommandType.MESSAGE)).setCursor(Peer.at(INBOX, 123)));
    assertEquals(Peer.at(INBOX, 121), answerSubscribe(second).getResume());
    second.begin(INBOX, 121, BeginReason.RESUMED);
    second.deliver(INBOX, 122);
    assertEquals(List.of(120L, 121L, 122L), seen.seqs(3));
  }

  @Test
  void aSubscriptionSitsOutAnOutageAndIsRenewedAfterAReconnect() throws Exception {
    Peer first = online(builder());
    CompletableFuture<Void> subscribed = client.subscribe("prices", Recovery.LATEST_ONLY);
    first.refuse(first.expect(CommandType.SUBSCRIBE), Code.UNAVAILABLE);
    assertTrue(answerSubscribe(first).getLatestOnly());
    first.begin(PRICES, 4, BeginReason.FRESH);
    first.deliver(PRICES, 5, 9);
    first.live(PRICES, 9);
    Await.value(subscribed);
    seen.event(StreamEvent.Live.class, StreamId.topic("prices"));
    first.close(1012);

    Peer second = accept();
    assertEquals(List.of(Peer.at(INBOX, 120)), second.login().getResumeList());
    SubscribeCommand again = answerSubscribe(second);
    assertTrue(again.getLatestOnly());
    assertEquals(Peer.at(PRICES, 9), again.getResume());
  }

  @Test
  void aListenerThatSubscribesAfterAFailedCommitSitsOutAnOutage() throws Exception {
    Peer peer = start(builder().timeout(Duration.ofHours(1)).onUpdate(update -> {
      throw new IOException("disk");
    }).onStream(event -> {
      client.subscribe("prices", Recovery.SNAPSHOT).join();
      seen.events.add(event);
    }));
    peer.login();
    client.subscribe("prices", Recovery.REPLAY);
    answerSubscribe(peer);
    peer.begin(PRICES, 4, BeginReason.FRESH);
    peer.refuse(peer.expect(CommandType.SUBSCRIBE), Code.UNAVAILABLE);
    answerSubscribe(peer);
    peer.begin(PRICES, 4, BeginReason.FRESH);
    seen.event(StreamEvent.Interrupted.class, StreamId.topic("prices"));
  }

  @ParameterizedTest
  @EnumSource(names = {"RESOURCE_EXHAUSTED", "INTERNAL"})
  void anEndThatMayPassFailsANewSubscriptionAndInterruptsARunningStream(Code code) throws Exception {
    Peer peer = online(builder());
    var end = Command.newBuilder().setType(CommandType.END).setCode(code.ordinal());
    CompletableFuture<Void> subscribed = client.subscribe("prices", Recovery.REPLAY);
    answerSubscribe(peer);
    peer.write(end.setCursor(Peer.at(PRICES, 0)));
    assertEquals(code, Await.failure(Refused.class, subscribed).code());

    peer.write(end.setCursor(Peer.at(INBOX, 120)));
    seen.event(StreamEvent.Interrupted.class, ALICE);
    assertEquals(Peer.at(INBOX, 120), answerSubscribe(peer).getResume());
  }

  @Test
  void aLoginHasTheInboxWhateverTheStoreHasPiledUp() throws Exception {
    List<Cursor> stored = new ArrayList<>(List.of(
        new Cursor(ALICE, "e1", 120, 0), new Cursor(StreamId.group("team"), "e1", 5, 0)));
    for (int n = 0; n < 2000; n++) {
      stored.add(new Cursor(StreamId.group("left" + n), "e1", 1, 0));
    }
    Peer peer = start(builder().store(new Store() {
      @Override
      public Collection<Cursor> cursors() {
        return stored;
      }

      @Override
      public void commit(Update update) {
        seen.updates.add(update);
      }
    }));
    var resume = peer.login().getResumeList();
    assertEquals(999, resume.size());
    assertTrue(resume.contains(Peer.at(INBOX, 120)));

    // A group whose cursor did not fit is not replayed to the application.
    peer.begin("group:team", 0, BeginReason.FRESH);
    peer.deliver("group:team", 1, 2);
    assertEquals(Peer.at("group:team", 5), answerSubscribe(peer).getResume());
    peer.begin("group:team", 5, BeginReason.RESUMED);
    peer.deliver("group:team", 6);
    assertEquals(List.of(6L), seen.seqs(1));
  }

  @Test
  void aRefusedOrCancelledSubscriptionIsNotKept() throws Exception {
    Peer first = online(builder());
    CompletableFuture<Void> refused = client.subscribe("secret", Recovery.REPLAY);
    first.refuse(first.expect(CommandType.SUBSCRIBE), Code.PERMISSION_DENIED);
    assertEquals(Code.PERMISSION_DENIED, Await.failure(Refused.class, refused).code());
    CompletableFuture<Void> cancelled = client.subscribe("prices", Recovery.REPLAY);
    first.expect(CommandType.SUBSCRIBE);
    cancelled.cancel(false);
    first.expect(CommandType.UNSUBSCRIBE);
    first.close(1012);

    Peer second = accept();
    second.login();
    seen.state(ConnectionState.Connected.class);
    client.history(ALICE, 0, 0);
    second.expect(CommandType.HISTORY); // And no SUBSCRIBE before it.
  }
}
