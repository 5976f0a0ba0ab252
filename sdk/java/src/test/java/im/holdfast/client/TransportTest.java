package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.protobuf.ByteString;
import im.holdfast.client.ConnectionState.Disconnected;
import im.holdfast.client.HoldfastException.ConnectionLost;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginReply;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Tests where the WebSocket libraries differ, and runs fragments.json of sdk/conformance over real sockets. */
class TransportTest extends Scripted {
  record FragmentCase(String name, int limit, JsonArray connections) {}

  record Fragments(List<String> parts, List<String> messages, boolean tooLarge) {}

  /** A connection without a session, which reads on after each message. */
  private final class Bare implements Connection.Events {
    final List<String> messages = new CopyOnWriteArrayList<>();
    final CompletableFuture<ConnectionLost> ending = new CompletableFuture<>();
    final Connection connection = library.transport().newConnection(1, new Threads(e -> {}, () -> {}), this);

    Bare(int limit) {
      connection.limit(limit);
      connection.threads.post(() -> connection.dial(new Settings(URI.create(url()), null, Map.of(), null, "", null,
          false, null, null, null, null, null, null, null, Duration.ofSeconds(Await.SECONDS), 1)));
    }

    @Override
    public void opened() {}

    @Override
    public void received(ByteString message) {
      messages.add(message.toStringUtf8());
      connection.resume();
    }

    @Override
    public void ended(ConnectionLost cause) {
      ending.complete(cause);
    }
  }

  static Stream<Named<FragmentCase>> fragmentCases() throws IOException {
    return Cases.read("fragments.json", FragmentCase.class).map(c -> Named.of(c.name(), c));
  }

  @ParameterizedTest
  @MethodSource("fragmentCases")
  void fragments(FragmentCase c) throws Exception {
    client = builder().build();
    for (JsonElement element : c.connections()) {
      Fragments want = Cases.decode(element, Fragments.class);
      Bare bare = new Bare(c.limit());
      Peer peer = accept();
      boolean first = true;
      for (String part : want.parts()) {
        boolean last = part.endsWith(".");
        peer.write(first ? Peer.BINARY : 0, last, ByteString.copyFromUtf8(part.replaceAll("\\.$", "")));
        first = last;
      }
      Await.equal(want.messages(), () -> bare.messages);
      if (!want.tooLarge()) {
        peer.cut();
      } else if (library == Library.OKHTTP) { // It hides fragments, so an unfinished message gets some allowance.
        peer.writeEndlessly();
      }
      assertEquals(want.tooLarge(), Await.value(bare.ending).getMessage().contains("more than " + c.limit()));
      assertEquals(want.messages(), bare.messages);
    }
  }

  @Test
  void moreThan16MiBMayWaitToBeWritten() throws Exception {
    Peer peer = online(builder());
    ByteString data = ByteString.copyFrom(new byte[60_000]);
    List<CompletableFuture<ByteString>> calls = new ArrayList<>();
    for (int i = 0; i < 500; i++) {
      calls.add(client.call(1000 + i, data));
    }
    Await.value(client.connect()); // All are queued by now, and the peer has read none.
    for (int i = 0; i < calls.size(); i++) {
      Command command = peer.expect(CommandType.UNRECOGNIZED);
      assertEquals(1000 + i, command.getTypeValue());
      peer.answer(command);
    }
    calls.forEach(Await::value);
  }

  @Test
  void aSlowCommitHoldsTheServerBackAndCloseStillEndsTheConnection() throws Exception {
    CountDownLatch release = new CountDownLatch(1);
    Peer peer = online(builder().onUpdate(update -> {
      seen.updates.add(update);
      release.await();
    }));
    Await.next(seen.updates);
    var large = Command.newBuilder().setTypeValue(77).setData(ByteString.copyFrom(new byte[60_000]));
    long[] written = new long[1];
    Thread writer = new Thread(() -> {
      try {
        for (long seq = 121; seq < 2121; seq++) { // 120 MB, which is more than the sockets' buffers take.
          peer.write(large.setCursor(Peer.at(INBOX, seq)));
          written[0] = seq;
        }
        peer.close(1000);
      } catch (IOException e) {
        written[0] = -1;
      }
    });
    writer.start();
    writer.join(1000);
    assertTrue(writer.isAlive(), "the client has read up to " + written[0]);
    CompletableFuture.runAsync(client::close);
    assertEquals(Peer.CLOSE, peer.read().opcode());
    release.countDown();
    Await.value(client.closed());
    writer.join();
  }

  @Test
  void aPartOfAMessageIsASignOfLife() throws Exception {
    Peer peer = start(builder().timeout(Duration.ofSeconds(3)).onUpdate(seen.updates::add));
    peer.login(LoginReply.newBuilder().setHeartbeatSeconds(1));
    peer.begin(INBOX, 120, BeginReason.FRESH);
    ByteString whole = Command.newBuilder().setTypeValue(77).setData(ByteString.copyFromUtf8("slow"))
        .setCursor(Peer.at(INBOX, 121)).build().toByteString();
    for (int i = 0; i < 5; i++) { // Past the timeout.
      peer.write(i == 0 ? Peer.BINARY : 0, false, whole.substring(i, i + 1));
      peer.expect(CommandType.HEARTBEAT);
    }
    peer.write(0, true, whole.substring(5));
    assertEquals(List.of(120L, 121L), seen.seqs(2));
  }

  @Test
  void aPingAndACloseFrameWithoutACodeAreAnswered() throws Exception {
    Peer peer = online(builder());
    peer.write(Peer.PING, true, ByteString.EMPTY);
    assertEquals(Peer.PONG, peer.read().opcode());
    peer.write(Peer.CLOSE, true, ByteString.EMPTY);
    assertEquals(Peer.CLOSE, peer.read().opcode());
    assertEquals(1005, seen.state(Disconnected.class).cause().closeCode());
  }

  @Test
  void afterARefusedHandshakeANewSocketCarriesMoreThanTheLimitOfOneMessage() throws Exception {
    client = builder().build();
    client.connect();
    dialled().refuseUpgrade();
    Peer peer = accept();
    peer.login();
    seen.state(ConnectionState.Connected.class);
    for (int i = 0; i < 50; i++) {
      peer.write(Command.newBuilder().setTypeValue(77).setData(ByteString.copyFrom(new byte[60_000])));
    }
    expectNoCommand(peer);
  }

  @Test
  void aHandshakeWithoutAnAnswerTimesOut() throws Exception {
    client = builder().timeout(Duration.ofSeconds(2)).build();
    client.connect();
    Peer silent = dialled();
    assertEquals(0, seen.state(Disconnected.class).cause().closeCode());
    silent.expectEnd();
  }
}
