package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Refused;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** Conversations and presence, against real Holdfast. */
@ParameterizedClass
@EnumSource(Library.class)
class MessengerTest {
  private static final StreamId ALICE = StreamId.user("alice");
  private static final StreamId BOB = StreamId.user("bob");
  private static final ConversationId WITH_ALICE = ConversationId.user("alice");
  private static final ConversationId WITH_BOB = ConversationId.user("bob");
  private static final ConversationId WITH_CAROL = ConversationId.user("carol");
  private static final ConversationId TEAM = ConversationId.group("team");

  @Parameter
  Library library;
  private final List<HoldfastClient> clients = new ArrayList<>();
  private DevServer server;
  private HoldfastClient bob;

  /** One of alice's devices, with her list and two timelines open. */
  private final class Device {
    final HoldfastClient client;
    final Conversations conversations;
    final ConversationList list;
    final Timeline direct;
    final Timeline team;

    Device(HoldfastClient.Builder builder) {
      client = connect(builder);
      conversations = client.conversations();
      list = Await.value(conversations.openList(state -> {}));
      direct = Await.value(conversations.openTimeline(WITH_BOB, state -> {}));
      team = Await.value(conversations.openTimeline(TEAM, state -> {}));
    }

    /** Waits until the list and the timelines equal what the server gives. */
    void expectSame() throws Exception {
      ConversationPage page = Await.value(conversations.list(ConversationQuery.firstPage()));
      Await.equal(new ConversationList.State(page.rows(), page.totalUnread(), false), list::state);
      for (Timeline timeline : List.of(direct, team)) {
        var messages = Await.value(conversations.messages(timeline.conversation(), MessageQuery.after(0))).messages();
        Await.equal(messages, timeline::messages);
      }
    }
  }

  @BeforeEach
  void start() throws IOException {
    server = new DevServer();
    bob = connect(builder("bob"));
  }

  @AfterEach
  void stop() {
    clients.forEach(HoldfastClient::close);
    server.close();
  }

  private HoldfastClient.Builder builder(String user) {
    return new Recorder().builder(library, server.url, user);
  }

  private HoldfastClient connect(HoldfastClient.Builder builder) {
    HoldfastClient client = builder.build();
    clients.add(client);
    Await.value(client.connect());
    return client;
  }

  private void addToTeam(String... users) throws Exception {
    server.backend("AddMembers", Map.of("group_id", "team", "user_ids", List.of(users)));
  }

  /** Waits for a call, and then until each device equals the server and has this total unread. */
  private static <T> T step(Future<T> call, int unread, Device... devices) throws Exception {
    T result = Await.value(call);
    for (Device device : devices) {
      device.expectSame();
      assertEquals(unread, device.list.totalUnread());
    }
    return result;
  }

  private static List<String> contents(Timeline.State state) {
    return state.messages().stream().map(ChatMessage::content).toList();
  }

  private static List<ConversationId> ids(List<Conversation> rows) {
    return rows.stream().map(Conversation::id).toList();
  }

  @Test
  void twoDevicesEqualTheServerThroughEveryKindOfChange() throws Exception {
    addToTeam("alice", "bob");
    Await.value(bob.send(ALICE, "before"));
    Device phone = new Device(builder("alice").fromHead(true));
    Device laptop = new Device(builder("alice"));
    Device[] both = {phone, laptop};
    Conversations bobs = bob.conversations();

    Cursor typo = step(bob.send(ALICE, "helo"), 2, both);
    Cursor regret = step(bob.send(TEAM.address(), "regret"), 3, both);
    step(connect(builder("carol")).send(ALICE, "hi"), 4, both);
    assertEquals(List.of(WITH_CAROL, TEAM, WITH_BOB), ids(phone.list.rows()));

    step(bobs.edit(WITH_ALICE, typo, "hello", ByteString.EMPTY), 4, both);
    ChatMessage hello = phone.direct.messages().get(1);
    assertEquals("hello", hello.content());
    assertTrue(hello.editedAt().isPresent());
    step(phone.conversations.react(WITH_BOB, hello.cursor(), "👍"), 4, both);
    assertEquals(List.of(new Reaction("👍", 1, List.of("alice"))), laptop.direct.messages().get(1).reactions());
    step(laptop.conversations.unreact(WITH_BOB, hello.cursor(), "👍"), 4, both);
    assertEquals(3, phone.direct.messages().get(1).revision());
    step(bobs.recall(TEAM, regret), 3, both);
    assertTrue(laptop.team.messages().get(0).recalled());

    step(phone.conversations.markRead(WITH_BOB, phone.direct.messages().get(0).cursor()), 2, both);
    Cursor answer = step(laptop.client.reply(Draft.of(BOB, "hi bob"), hello.ref()), 1, both);
    assertEquals(Optional.of(hello.ref()), phone.direct.messages().get(2).replyTo());
    step(Await.value(bobs.openTimeline(WITH_ALICE, state -> {})).markRead(), 1, both);
    assertEquals(answer.seq(), phone.list.rows().get(0).peerReadSeq());
    step(bob.send(TEAM.address(), "news"), 2, both);
    step(laptop.team.markRead(), 1, both);

    step(phone.conversations.configure(WITH_CAROL, new SettingsChange().muted(true).pinned(true)), 0, both);
    step(phone.conversations.configure(WITH_BOB, new SettingsChange().hidden(true)), 0, both);
    assertEquals(List.of(WITH_CAROL, TEAM), ids(laptop.list.rows()));
    assertEquals(List.of(WITH_BOB),
        ids(Await.value(phone.conversations.list(ConversationQuery.firstPage().hidden())).rows()));
    step(bob.send(ALICE, "again"), 1, both);
    assertEquals(List.of(WITH_CAROL, WITH_BOB, TEAM), ids(laptop.list.rows()));
  }

  @Test
  void aDeviceCatchesUpAfterAReconnectAndARestart() throws Exception {
    addToTeam("alice", "bob");
    Store store = new MemoryStore(update -> {});
    try (Link link = new Link(server.url)) {
      Device phone = new Device(new Recorder().builder(library, link.url, "alice").fromHead(true).store(store));
      Device laptop = new Device(builder("alice"));
      Cursor first = step(bob.send(ALICE, "one"), 1, phone, laptop);

      link.cut();
      Await.value(bob.send(ALICE, "two"));
      Await.value(bob.conversations().recall(WITH_ALICE, first));
      step(bob.send(TEAM.address(), "three"), 2, laptop);
      step(laptop.team.markRead(), 1, laptop);
      assertEquals(List.of("one"), contents(phone.direct.state()));
      link.restore();
      step(bob.send(TEAM.address(), "four"), 2, phone, laptop);

      phone.client.close();
      Await.value(phone.client.closed());
      step(bob.send(ALICE, "five"), 3, laptop);
      step(laptop.conversations.configure(TEAM, new SettingsChange().muted(true)), 2, laptop);
      Device restarted = new Device(builder("alice").fromHead(true).store(store));
      step(bob.send(ALICE, "six"), 3, restarted, laptop);
      assertEquals(List.of("", "two", "five", "six"), contents(restarted.direct.state()));
    }
  }

  @Test
  void theListAndTheTimelineArePaged() throws Exception {
    for (int i = 1; i <= 9; i++) {
      Await.value(bob.send(Draft.of(ALICE, "m" + i).withId("m" + i)));
    }
    for (String user : List.of("carol", "dave")) {
      Await.value(bob.send(StreamId.user(user), "hi"));
    }
    Conversations conversations = bob.conversations();
    ConversationPage page = Await.value(conversations.list(ConversationQuery.firstPage().withLimit(2)));
    assertEquals(List.of(WITH_ALICE), ids(Await.value(conversations.list(page.next().orElseThrow())).rows()));
    ConversationList list = Await.value(conversations.openList(2, state -> {}));
    assertEquals(page.rows(), list.rows());
    ConversationList.State all = Await.value(list.loadMore());
    assertEquals(List.of(ConversationId.user("dave"), WITH_CAROL, WITH_ALICE), ids(all.rows()));
    assertFalse(all.hasMore());

    Timeline timeline =
        Await.value(conversations.openTimelineAround(WITH_ALICE, new MessageRef("bob", "m5"), 3, state -> {}));
    assertEquals(List.of("m4", "m5", "m6"), contents(timeline.state()));
    assertEquals(List.of("m1", "m2", "m3", "m4", "m5", "m6"), contents(Await.value(timeline.loadOlder())));
    Timeline.State whole = Await.value(timeline.loadNewer());
    assertEquals(9, whole.messages().size());
    assertFalse(whole.hasOlder() || whole.hasNewer());
    var missing = conversations.openTimelineAround(WITH_ALICE, new MessageRef("bob", "none"), 3, state -> {});
    assertEquals(Code.NOT_FOUND, Await.failure(Refused.class, missing).code());
  }

  @Test
  void aGroupIsListedFromJoiningToLeaving() throws Exception {
    ConversationList list = Await.value(bob.conversations().openList(state -> {}));
    addToTeam("alice", "bob");
    Await.equal(List.of(TEAM), () -> ids(list.rows()));
    Cursor sent = Await.value(bob.send(TEAM.address(), "hello"));

    MemberPage first = Await.value(bob.conversations().members(TEAM, 1, ""));
    assertEquals(List.of(new MemberPage.Member("alice", 0)), first.members());
    assertEquals(new MemberPage(List.of(new MemberPage.Member("bob", sent.seq())), 2, Optional.empty()),
        Await.value(bob.conversations().members(TEAM, 1, first.nextPageToken().orElseThrow())));

    Await.value(bob.conversations().leave(TEAM));
    Await.equal(List.of(), list::rows);
  }

  @Test
  void presenceIsWatchedUntilTheWatcherIsBlocked() throws Exception {
    Observer.Watching told = new Observer.Watching();
    HoldfastClient alice = connect(builder("alice").onPresence(told));
    assertEquals(Code.PERMISSION_DENIED, Await.failure(Refused.class, alice.watch(List.of("bob"))).code());
    Await.value(bob.send(ALICE, "hello"));
    Await.value(alice.watch(List.of("bob")));
    assertEquals("bob online", Await.next(told.lines));

    Await.value(bob.conversations().configure(WITH_ALICE, new SettingsChange().blocked(true)));
    assertEquals("bob PERMISSION_DENIED", Await.next(told.lines));
    assertEquals(Code.PERMISSION_DENIED, Await.failure(Refused.class, alice.send(BOB, "why")).code());
  }
}
