package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.NotConnected;
import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginReply;
import im.holdfast.protocol.MessageCommand;
import java.io.IOException;
import java.time.Instant;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SendTest extends Scripted {
  private static Command expectMessage(Peer peer, String content) throws IOException {
    Command command = peer.expect(CommandType.MESSAGE);
    assertEquals(content, MessageCommand.parseFrom(command.getData()).getContent());
    return command;
  }

  private static void acknowledge(Peer peer, Command send, long seq) throws IOException {
    peer.write(Peer.replyTo(send).setCursor(Peer.at(INBOX, seq)));
  }

  private static void echo(Peer peer, Command send, String from, long seq) throws IOException {
    echo(peer, send, from, seq, Instant.now());
  }

  private static void echo(Peer peer, Command send, String from, long seq, Instant sentAt) throws IOException {
    var message = MessageCommand.parseFrom(send.getData()).toBuilder()
        .setSenderId(from).setSentAt(sentAt.toEpochMilli());
    peer.write(Wire.command(CommandType.MESSAGE, message).toBuilder().setCursor(Peer.at(INBOX, seq)));
  }

  @Test
  void aRetryKeepsItsIdAndIsNotOvertaken() throws Exception {
    Peer first = online(builder());
    CompletableFuture<Cursor> one = client.send(BOB, "one");
    CompletableFuture<Cursor> two = client.send(BOB, "two");
    client.send(StreamId.group("team"), "elsewhere");
    Command original = expectMessage(first, "one");
    acknowledge(first, expectMessage(first, "elsewhere"), 1);
    first.refuse(original, Code.UNAVAILABLE);
    assertEquals(original.getData(), first.expect(CommandType.MESSAGE).getData());
    first.cut();

    Peer second = accept();
    second.login();
    Command repeat = second.expect(CommandType.MESSAGE);
    assertEquals(original.getData(), repeat.getData());
    acknowledge(second, repeat, 121);
    acknowledge(second, expectMessage(second, "two"), 122);
    assertEquals(121, Await.value(one).seq());
    assertEquals(122, Await.value(two).seq());
  }

  @Test
  void itsOwnMessageInTheReplaySettlesASend() throws Exception {
    Peer first = online(builder());
    CompletableFuture<Cursor> sent = client.send(BOB, "one");
    Command original = expectMessage(first, "one");
    first.cut();
    Peer second = accept();
    second.login();
    second.begin(INBOX, 120, BeginReason.RESUMED);
    echo(second, original, "mallory", 121);
    echo(second, original, "alice", 122);
    assertEquals(122, Await.value(sent).seq());
  }

  @Test
  void aMessageWithTheSameIdFromBeforeTheDedupeWindowSettlesNothing() throws Exception {
    Peer peer = online(builder());
    CompletableFuture<Cursor> sent = client.send(Draft.of(BOB, "today").withId("daily"));
    Command original = expectMessage(peer, "today");
    echo(peer, original, "alice", 121, Instant.now().minusSeconds(3600));
    peer.refuse(original, Code.UNAVAILABLE);
    acknowledge(peer, expectMessage(peer, "today"), 122);
    assertEquals(122, Await.value(sent).seq());
  }

  @ParameterizedTest(name = "stored: {0}")
  @ValueSource(booleans = {false, true})
  void pastTheDedupeWindowOnlyTheReplayDecides(boolean stored) throws Exception {
    Peer first = online(builder());
    CompletableFuture<Cursor> sent = client.send(BOB, "old");
    client.send(BOB, "next");
    Command original = expectMessage(first, "old");
    first.cut();
    Peer second = accept();
    Thread.sleep(1000); // The window must really pass.
    second.login(LoginReply.newBuilder().setDedupeSeconds(1));
    second.begin(INBOX, 120, BeginReason.RESUMED);
    if (stored) {
      echo(second, original, "alice", 121);
      assertEquals(121, Await.value(sent).seq());
    } else {
      second.live(INBOX, 120);
      Await.failure(OutcomeUnknown.class, sent);
    }
    expectMessage(second, "next");
  }

  @Test
  void aRefusalIsCertainUnlessAnEarlierAttemptIsInDoubt() throws Exception {
    Peer peer = online(builder());
    CompletableFuture<Cursor> refused = client.send(BOB, "one");
    peer.refuse(expectMessage(peer, "one"), Code.PERMISSION_DENIED);
    assertEquals("PERMISSION_DENIED: because", Await.failure(Refused.class, refused).getMessage());

    CompletableFuture<Cursor> doubtful = client.send(BOB, "two");
    peer.refuse(expectMessage(peer, "two"), Code.UNAVAILABLE);
    peer.refuse(expectMessage(peer, "two"), Code.PERMISSION_DENIED);
    assertInstanceOf(Refused.class, Await.failure(OutcomeUnknown.class, doubtful).getCause());
  }

  @Test
  void anExhaustedQuotaIsTriedThreeTimes() throws Exception {
    Peer peer = online(builder());
    CompletableFuture<Cursor> sent = client.send(BOB, "one");
    for (int i = 0; i < 3; i++) {
      peer.refuse(expectMessage(peer, "one"), Code.RESOURCE_EXHAUSTED);
    }
    assertEquals(Code.RESOURCE_EXHAUSTED, Await.failure(Refused.class, sent).code());
  }

  @Test
  void closeTellsWhatWasInFlightFromWhatWasNot() throws Exception {
    Peer peer = online(builder());
    CompletableFuture<Cursor> inFlight = client.send(BOB, "one");
    CompletableFuture<Cursor> queued = client.send(BOB, "two");
    expectMessage(peer, "one");
    CompletableFuture.runAsync(client::close);
    assertInstanceOf(Closed.class, Await.failure(OutcomeUnknown.class, inFlight).getCause());
    Await.failure(Closed.class, queued);
    Await.failure(Closed.class, client.send(BOB, "three"));
    assertEquals(Peer.CLOSE, peer.read().opcode());
  }

  @Test
  void openCallsAreBoundedAndACancelledOneIsNotSent() throws Exception {
    client = builder().maxCalls(2).build();
    CompletableFuture<Cursor> cancelled = client.send(BOB, "cancelled");
    client.send(BOB, "kept");
    assertEquals(Code.RESOURCE_EXHAUSTED, Await.failure(Refused.class, client.send(BOB, "too many")).code());
    Peer peer = accept();
    cancelled.cancel(false);
    peer.login();
    acknowledge(peer, expectMessage(peer, "kept"), 1);
    client.send(BOB, "room again");
    expectMessage(peer, "room again");
  }

  @Test
  void whatIsTooLargeFailsAlone() throws Exception {
    Peer peer = start(builder());
    peer.login(LoginReply.newBuilder().setMaxSendBytes(1000));
    for (int size : new int[] {1000, 64 << 10}) {
      assertEquals(Code.INVALID_ARGUMENT, Await.failure(Refused.class, client.send(BOB, "x".repeat(size))).code());
    }
    client.send(BOB, "small");
    expectMessage(peer, "small");
  }

  @Test
  void onlyHistoryIsAskedAgainAfterACut() throws Exception {
    Peer first = start(builder());
    Await.failure(NotConnected.class, client.sendEphemeral(Draft.of(BOB, "too early")));
    first.login();
    Await.value(client.connect());
    CompletableFuture<Void> ephemeral = client.sendEphemeral(Draft.of(BOB, "typing"));
    CompletableFuture<ByteString> call = client.call(1000, ByteString.EMPTY);
    CompletableFuture<Page> page = client.history(ALICE, 0, 0);
    expectMessage(first, "typing");
    assertEquals(1000, first.expect(CommandType.UNRECOGNIZED).getTypeValue());
    first.expect(CommandType.HISTORY);
    first.cut();
    Await.failure(OutcomeUnknown.class, ephemeral);
    Await.failure(OutcomeUnknown.class, call);

    Peer second = accept();
    second.login();
    second.write(Peer.replyTo(second.expect(CommandType.HISTORY)));
    assertEquals(0, Await.value(page).entries().size());
  }
}
