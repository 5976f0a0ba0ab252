package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertThrows;

import com.google.protobuf.ByteString;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.LoginReply;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.SocketTimeoutException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** A test that plays the server for one client, who is alice. It runs once on each transport. */
@ParameterizedClass
@EnumSource(Library.class)
abstract class Scripted {
  static final String INBOX = "user:alice";
  static final StreamId ALICE = StreamId.user("alice");
  static final StreamId BOB = StreamId.user("bob");

  @Parameter
  Library library;
  final Recorder seen = new Recorder();
  HoldfastClient client;
  private final List<Peer> peers = new ArrayList<>();
  private ServerSocket server;

  @BeforeEach
  void listen() throws IOException {
    server = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
    server.setSoTimeout(Await.SECONDS * 1000);
  }

  @AfterEach
  void stop() throws IOException {
    for (Peer peer : peers) {
      peer.cut();
    }
    client.close();
    server.close();
  }

  String url() {
    return "ws://127.0.0.1:" + server.getLocalPort();
  }

  HoldfastClient.Builder builder() {
    return seen.builder(library, url(), "secret");
  }

  /** Accepts a connection and reads its handshake. */
  Peer dialled() throws IOException {
    peers.add(new Peer(server.accept()));
    return peers.get(peers.size() - 1);
  }

  Peer accept() throws Exception {
    return dialled().upgrade();
  }

  Peer start(HoldfastClient.Builder builder) throws Exception {
    client = builder.build();
    client.connect();
    return accept();
  }

  /** Starts the client, logs it in, and begins its inbox after 120. */
  Peer online(HoldfastClient.Builder builder) throws Exception {
    return online(builder, LoginReply.newBuilder());
  }

  Peer online(HoldfastClient.Builder builder, LoginReply.Builder terms) throws Exception {
    Peer peer = start(builder);
    peer.login(terms);
    peer.begin(INBOX, 120, BeginReason.FRESH);
    seen.state(ConnectionState.Connected.class);
    return peer;
  }

  /** The terms of a server that has the feature "conversations". */
  static LoginReply.Builder offering() {
    return LoginReply.newBuilder().addFeatures("conversations");
  }

  /** Checks that the client has sent nothing else, and has read all that the peer wrote, by a call's round trip. */
  void expectNoCommand(Peer peer) throws IOException {
    var call = client.call(1000, ByteString.EMPTY);
    peer.answer(peer.expect(CommandType.UNRECOGNIZED));
    Await.value(call);
  }

  /** Checks that the client does not dial, by listening for many times its longest backoff. */
  void expectNoDial() throws IOException {
    server.setSoTimeout(200);
    assertThrows(SocketTimeoutException.class, server::accept);
    server.setSoTimeout(Await.SECONDS * 1000);
  }
}
