package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.ConnectionState.Disconnected;
import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.NotConnected;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginCommand;
import im.holdfast.protocol.LoginReply;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ReconnectTest extends Scripted {
  private final AtomicInteger tokens = new AtomicInteger();

  private HoldfastClient.Builder countingTokens() {
    return builder().token(() -> "token" + tokens.incrementAndGet());
  }

  @Test
  void theLoginCarriesTheSettings() throws Exception {
    ByteString extra = ByteString.copyFromUtf8("extra");
    Peer peer = start(builder().deviceId("phone").loginExtra(extra).header("X-Tenant", "shop"));
    assertEquals("shop", peer.headers.get("X-Tenant"));
    assertEquals(LoginCommand.newBuilder().setToken("secret").setDeviceId("phone").setExtra(extra)
        .addFeatures("conversations").build(), peer.login());
    assertEquals(new ConnectionState.Connecting(), Await.next(seen.states));
    assertEquals(new ConnectionState.Connected("alice"), Await.next(seen.states));
  }

  @ParameterizedTest
  @CsvSource({"1012, true", "4002, true", "1013, false", "4008, false", "1000, false", "4999, false"})
  void theseCloseCodesBringOneReconnectWithANewToken(int code, boolean atOnce) throws Exception {
    online(countingTokens()).close(code);
    Disconnected state = seen.state(Disconnected.class);
    assertEquals(code, state.cause().closeCode());
    assertEquals(atOnce, state.retryIn().isZero());
    Peer second = accept();
    assertEquals("token2", second.login().getToken());
    expectNoDial();
    second.close(code);
    assertFalse(seen.state(Disconnected.class).retryIn().isZero(), "twice in a row");
  }

  @ParameterizedTest
  @CsvSource({"4001, TOKEN_REFUSED", "4003, KICKED", "4004, REPLACED"})
  void theseCloseCodesStopTheClient(int code, Closed.Reason reason) throws Exception {
    Peer peer = start(builder());
    peer.refuse(peer.expect(CommandType.LOGIN), Code.UNAUTHENTICATED);
    peer.close(code);
    assertEquals(reason, Await.failure(Closed.class, client.connect()).reason());
    assertEquals(reason, Await.failure(Closed.class, client.closed()).reason());
    assertEquals(reason, seen.state(ConnectionState.Closed.class).cause().reason());
    expectNoDial();
  }

  @Test
  void anUnavailableLoginIsTriedAgainOnTheSameSocket() throws Exception {
    Peer peer = start(countingTokens());
    peer.refuse(peer.expect(CommandType.LOGIN), Code.UNAVAILABLE);
    assertEquals("token2", peer.login().getToken());
    assertEquals("alice", Await.value(client.connect()));
  }

  @Test
  void aLoginThatFailsWithoutACloseCodeIsTriedAgainOnANewConnection() throws Exception {
    Peer peer = start(builder());
    peer.refuse(peer.expect(CommandType.LOGIN), Code.INTERNAL);
    Disconnected state = seen.state(Disconnected.class);
    assertEquals(Code.INTERNAL, assertInstanceOf(HoldfastException.Refused.class, state.cause().getCause()).code());
    assertFalse(state.retryIn().isZero());
    peer.expectEnd();
    accept().login();
    assertEquals("alice", Await.value(client.connect()));
  }

  @Test
  void aTokenIsReplacedBeforeItExpires() throws Exception {
    Peer peer = start(countingTokens());
    peer.login(LoginReply.newBuilder().setExpiresAt(System.currentTimeMillis() + 2000));
    Command refresh = peer.expect(CommandType.REFRESH);
    assertEquals("token2", LoginCommand.parseFrom(refresh.getData()).getToken());
  }

  @Test
  void aTokenSourceThatFailsOrHangsIsAskedAgain() throws Exception {
    CountDownLatch never = new CountDownLatch(1);
    client = builder().timeout(Duration.ofSeconds(2)).token(() -> {
      if (tokens.incrementAndGet() == 1) {
        throw new IOException("identity provider is down");
      }
      never.await();
      return "";
    }).build();
    CompletableFuture<String> connected = client.connect();
    assertInstanceOf(IOException.class, seen.state(Disconnected.class).cause().getCause());
    assertInstanceOf(TimeoutException.class, seen.state(Disconnected.class).cause().getCause());
    Await.failure(NotConnected.class, connected);
    String message = Await.failure(NotConnected.class, client.connect()).getMessage();
    assertTrue(message.startsWith("not connected: cannot get a token"), message);
  }

  @Test
  void aSilentServerIsGivenUp() throws Exception {
    Peer peer = start(builder().timeout(Duration.ofSeconds(4)));
    peer.login(LoginReply.newBuilder().setHeartbeatSeconds(1));
    peer.expect(CommandType.HEARTBEAT);
    peer.expectEnd();
    assertTrue(seen.state(Disconnected.class).cause().getMessage().startsWith("no sign of life"));
    accept().login();
  }

  @ParameterizedTest
  @CsvSource({"1, 10, text message", "2, 10, broke the protocol", "2, 101, more than 100 bytes"})
  void whatIsNoCommandEndsTheConnection(int opcode, int size, String cause) throws Exception {
    Peer peer = start(builder());
    peer.login(LoginReply.newBuilder().setMaxReceiveBytes(100));
    peer.write(opcode, true, ByteString.copyFromUtf8("~".repeat(size)));
    String message = seen.state(Disconnected.class).cause().getMessage();
    assertTrue(message.contains(cause), message);
    peer.expectEnd();
    accept().login();
  }

  @Test
  void closeSaysGoodbyeThenAbortsAndIgnoresWhatComesLate() throws Exception {
    Peer peer = online(builder().onUpdate(seen.updates::add));
    assertEquals(List.of(120L), seen.seqs(1));
    CompletableFuture<Void> closing = CompletableFuture.runAsync(client::close);
    Peer.Frame goodbye = peer.read();
    assertEquals(Peer.CLOSE, goodbye.opcode());
    assertArrayEquals(new byte[] {1000 >> 8, (byte) 1000}, goodbye.payload());
    peer.deliver(INBOX, 121);
    peer.expectEnd();
    Await.value(closing);
    Await.value(client.closed());
    assertTrue(seen.updates.isEmpty());
    assertInstanceOf(ConnectionState.Closed.class, Await.next(seen.states));
    expectNoDial();
  }

  @Test
  void closeCancelsARetry() throws Exception {
    online(builder().backoff(Duration.ofHours(1), Duration.ofHours(1))).close(1013);
    seen.state(Disconnected.class);
    client.close();
    Await.value(client.closed());
    assertInstanceOf(ConnectionState.Closed.class, Await.next(seen.states));
  }

  @Test
  void aDialThatFinishesAfterCloseClosesItself() throws Exception {
    client = builder().build();
    client.connect();
    Peer late = dialled();
    client.close();
    Await.value(client.closed());
    late.upgrade().expectEnd(); // OkHttp has cancelled the dial by now.
    expectNoDial();
  }

  @Test
  void aCallbackMayCloseItsClientAndIsTheLastCommit() throws Exception {
    Peer peer = start(builder().onUpdate(update -> {
      seen.updates.add(update);
      client.close();
    }));
    peer.login();
    peer.begin(INBOX, 120, BeginReason.FRESH);
    peer.deliver(INBOX, 121);
    assertEquals(Peer.CLOSE, peer.read().opcode());
    peer.close(1000);
    Await.value(client.closed());
    assertEquals(1, seen.updates.size());
  }
}
