package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.NotConnected;
import im.holdfast.client.HoldfastException.OutcomeUnknown;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginReply;
import im.holdfast.protocol.MessageCommand;
import java.io.IOException;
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

  /** Delivers to alice, at 121, the message that she is sending. */
  private void echo(Peer peer, Command send) throws IOException {
    var message = MessageCommand.parseFrom(send.getData()).toBuilder()
        .setSenderId("alice").setSentAt(System.currentTimeMillis());
    peer.write(Wire.command(CommandType.MESSAGE, message).toBuilder().setCursor(Peer.at(INBOX, 121)));
    seen.change(Message.class, ALICE);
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

  @ParameterizedTest(name = "reply lost: {0}")
  @ValueSource(booleans = {false, true})
  void itsOwnMessageSettlesNoSend(boolean lost) throws Exception {
    Peer peer = online(builder().onUpdate(seen.updates::add));
    CompletableFuture<Cursor> sent = client.send(BOB, "one");
    Command original = expectMessage(peer, "one");
    echo(peer, original);
    if (lost) {
      peer.cut();
      peer = accept();
      peer.login();
    } else {
      peer.refuse(original, Code.UNAVAILABLE);
    }
    Command repeat = peer.expect(CommandType.MESSAGE);
    assertEquals(original.getData(), repeat.getData());
    acknowledge(peer, repeat, 122);
    assertEquals(122, Await.value(sent).seq());
  }

  @Test
  void pastTheDedupeWindowTheOutcomeIsUnknown() throws Exception {
    Peer first = online(builder().onUpdate(seen.updates::add));
    CompletableFuture<Cursor> sent = client.send(BOB, "old");
    client.send(BOB, "next");
    echo(first, expectMessage(first, "old"));
    first.cut();
    Peer second = accept();
    Thread.sleep(1000); // The dedupe window has to pass, and the client reads the real clock.
    second.login(LoginReply.newBuilder().setDedupeSeconds(1));
    Await.failure(OutcomeUnknown.class, sent);
    expectMessage(second, "next");
  }

  @Test
  void anInternalErrorLeavesTheOutcomeUnknown() throws Exception {
    Peer peer = online(builder());
    CompletableFuture<Cursor> sent = client.send(BOB, "one");
    peer.refuse(expectMessage(peer, "one"), Code.INTERNAL);
    assertInstanceOf(Refused.class, Await.failure(OutcomeUnknown.class, sent).getCause());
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
