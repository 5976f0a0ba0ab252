package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.Refused;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** The client's features, against real Holdfast. */
@ParameterizedClass
@EnumSource(Library.class)
class HoldfastTest {
  private static final StreamId ALICE = StreamId.user("alice");
  private static final StreamId BOB = StreamId.user("bob");
  private static final StreamId TEAM = StreamId.group("team");
  private static final StreamId PRICES = StreamId.topic("prices");

  @Parameter
  Library library;
  private final List<HoldfastClient> clients = new ArrayList<>();
  private final Recorder alices = new Recorder();
  private final Recorder bobs = new Recorder();
  private DevServer server;
  private HoldfastClient alice;
  private HoldfastClient bob;

  @BeforeEach
  void start() throws IOException {
    server = new DevServer();
    alice = connect("alice", alices);
    bob = connect("bob", bobs);
  }

  @AfterEach
  void stop() {
    clients.forEach(HoldfastClient::close);
    server.close();
  }

  private HoldfastClient connect(String user, Recorder seen) {
    HoldfastClient client = seen.builder(library, server.url, user).deviceId("phone")
        .onUpdate(seen.updates::add).build();
    clients.add(client);
    assertEquals(user, Await.value(client.connect()));
    seen.event(StreamEvent.Live.class, StreamId.user(user));
    return client;
  }

  @Test
  void aDirectMessageReachesBothInboxesOnce() {
    Draft draft = Draft.of(BOB, "héllo 🙂").withExtra(ByteString.copyFrom(new byte[] {0, -1})).withType(7).withId("m1");
    Cursor stored = Await.value(alice.send(draft));
    assertEquals(stored, Await.value(alice.send(draft)));
    Await.value(alice.send(BOB, "x".repeat(65_000)));

    Message got = bobs.change(Message.class, BOB);
    assertEquals(new Message("alice", BOB, draft.content(), draft.extra(), 7, "m1", got.sentAt()), got);
    assertEquals(65_000, bobs.change(Message.class, BOB).content().length());
    assertEquals("m1", alices.change(Message.class, ALICE).id());
  }

  @Test
  void aGroupIsFollowedFromJoiningToRemoval() throws Exception {
    server.backend("AddMembers", Map.of("group_id", "team", "user_ids", List.of("alice", "bob")));
    assertEquals(new Change.Membership("team", List.of("alice", "bob"), List.of()),
        bobs.change(Change.Membership.class, TEAM));
    assertEquals(TEAM, Await.value(alice.send(TEAM, "hello")).stream());
    assertEquals("hello", bobs.change(Message.class, TEAM).content());

    server.backend("RemoveMembers", Map.of("group_id", "team", "user_ids", List.of("bob")));
    assertEquals(Code.PERMISSION_DENIED, bobs.event(StreamEvent.Ended.class, TEAM).cause().code());
    assertEquals(Code.PERMISSION_DENIED, Await.failure(Refused.class, bob.send(TEAM, "still here")).code());

    Await.value(alice.send(TEAM, "not for bob"));
    server.backend("AddMembers", Map.of("group_id", "team", "user_ids", List.of("bob")));
    Await.value(alice.send(TEAM, "welcome back"));
    assertTrue(bobs.change(Change.Begin.class, TEAM).continuityLost());
    assertEquals("welcome back", bobs.change(Message.class, TEAM).content());
  }

  @Test
  void replayContinuesFromTheCursorAndSnapshotSetsItAside() throws Exception {
    server.publish("prices", "1");
    Await.value(bob.subscribe("prices", Recovery.REPLAY));
    assertEquals("1", bobs.change(Message.class, PRICES).content());
    Await.value(bob.unsubscribe("prices"));

    String state = "s".repeat(1 << 20);
    server.snapshot(server.publish("prices", "2"), state);
    Await.value(alice.send(PRICES, "3"));
    Await.value(bob.subscribe("prices", Recovery.REPLAY));
    assertEquals(List.of(2L, 3L), bobs.seqs(2));

    Await.value(bob.subscribe("prices", Recovery.SNAPSHOT));
    assertEquals(Optional.of(ByteString.copyFromUtf8(state)), bobs.change(Change.Begin.class, PRICES).snapshot());
    assertEquals(List.of(3L), bobs.seqs(1));
  }

  @Test
  void latestOnlyBeginsWithTheNewest() throws Exception {
    server.publish("prices", "1", "2", "3");
    Await.value(bob.subscribe("prices", Recovery.LATEST_ONLY));
    assertEquals("3", bobs.change(Message.class, PRICES).content());
    Await.value(bob.unsubscribe("prices"));
    server.publish("prices", "4", "5");
    Await.value(bob.subscribe("prices", Recovery.LATEST_ONLY));
    assertEquals("5", bobs.change(Message.class, PRICES).content());
  }

  @Test
  void historyIsPagedFromTheNewest() throws Exception {
    server.publish("prices", "1", "2", "3");
    Page newest = Await.value(bob.history(PRICES, 0, 2));
    assertEquals(List.of("3", "2"), newest.entries().stream().map(e -> ((Message) e.change()).content()).toList());
    assertTrue(newest.more());
    Page oldest = Await.value(bob.history(PRICES, newest.entries().get(1).cursor().seq(), 2));
    assertEquals(1, oldest.entries().size());
    assertFalse(oldest.more());
    assertEquals(Code.PERMISSION_DENIED, Await.failure(Refused.class, bob.history(ALICE, 0, 0)).code());
  }

  @Test
  void anEphemeralMessageIsNotStored() {
    Await.value(alice.sendEphemeral(Draft.of(BOB, "typing")));
    assertEquals("typing", Await.next(bobs.ephemerals).content());
    assertEquals(List.of(), Await.value(bob.history(BOB, 0, 0)).entries());
  }

  @Test
  void aRefusedCommandLeavesTheConnectionOpen() {
    assertEquals(Code.UNIMPLEMENTED, Await.failure(Refused.class, alice.call(1234, ByteString.EMPTY)).code());
    Await.value(alice.refresh());
    assertTrue(alices.states.stream().noneMatch(ConnectionState.Disconnected.class::isInstance));
  }

  @Test
  void callbacksMayWaitForTheirOwnCalls() throws Exception {
    List<String> prices = IntStream.range(0, 30).mapToObj(Integer::toString).toList();
    server.publish("prices", prices.toArray(String[]::new));
    AtomicReference<HoldfastClient> relay = new AtomicReference<>();
    relay.set(library.builder(server.url).token("relay")
        .onState(state -> {
          if (state instanceof ConnectionState.Connecting) { // Even before the store has been read.
            relay.get().subscribe("prices", Recovery.REPLAY).join();
          }
        })
        .onUpdate(update -> {
          if (update.change() instanceof Message message && message.to().equals(PRICES)) {
            relay.get().send(BOB, message.content()).get();
          }
        })
        .build());
    clients.add(relay.get());
    relay.get().connect();
    prices.forEach(price -> assertEquals(price, bobs.change(Message.class, BOB).content()));
  }

  @Test
  void aKickOrAnotherLoginStopsTheClient() throws Exception {
    server.backend("Kick", Map.of("user_id", "bob"));
    assertEquals(Closed.Reason.KICKED, Await.failure(Closed.class, bob.closed()).reason());
    connect("alice", new Recorder());
    assertEquals(Closed.Reason.REPLACED, Await.failure(Closed.class, alice.closed()).reason());
  }
}
