package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import im.holdfast.client.HoldfastException.Refused;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests the outbox across restarts, and batches, against real Holdfast. */
@ParameterizedClass
@EnumSource(Library.class)
class RestartTest {
  private static final StreamId BOB = StreamId.user("bob");

  @Parameter
  Library library;
  @TempDir
  Path directory;
  private final List<HoldfastClient> clients = new ArrayList<>();
  private DevServer server;

  @BeforeEach
  void start() throws IOException {
    server = new DevServer();
  }

  @AfterEach
  void stop() {
    clients.forEach(HoldfastClient::close);
    server.close();
  }

  private HoldfastClient build(HoldfastClient.Builder builder) {
    clients.add(builder.build());
    return clients.get(clients.size() - 1);
  }

  /** Closes all clients, and opens alice's outbox on a new one. */
  private Outbox restart(String url, OutboxStore store) {
    for (HoldfastClient client : clients) {
      client.close();
      Await.value(client.closed());
    }
    return Await.value(build(new Recorder().builder(library, url, "alice")).openOutbox(store, messages -> {}));
  }

  private List<String> bobsMessages() {
    Conversations bobs = build(new Recorder().builder(library, server.url, "bob")).conversations();
    return Await.value(bobs.messages(ConversationId.user("alice"), MessageQuery.after(0))).messages().stream()
        .map(ChatMessage::content).toList();
  }

  @Test
  void whatWasWrittenOfflineIsSentInOrderAfterARestart() throws Exception {
    List<String> texts = IntStream.range(0, 10).mapToObj(i -> "héllo " + i).toList();
    try (Link link = new Link(server.url)) {
      link.cut();
      Outbox offline = restart(link.url, new DirectoryOutboxStore(directory));
      texts.stream().map(text -> offline.send(BOB, text)).toList().forEach(Await::value);
      Await.equal(List.of(), restart(server.url, new DirectoryOutboxStore(directory))::messages);
    }
    assertEquals(texts, bobsMessages());
    assertEquals(List.of(), restart(server.url, new DirectoryOutboxStore(directory)).messages());
  }

  @Test
  void whatWasStoredLongAgoWithoutAnAcknowledgementIsStoredOnce() throws Exception {
    MapOutboxStore store = new MapOutboxStore();
    store.refusesDelete = true; // So the record stays as if the acknowledgement had been lost.
    Outbox before = restart(server.url, store);
    Await.value(before.send(Draft.of(BOB, "once").withId("m1")));
    Await.equal(List.of(), before::messages);

    // At this age only CONFIRM can settle it: without an answer the outbox would fail it.
    long longAgo = System.currentTimeMillis() - Duration.ofDays(1).toMillis();
    MapOutboxStore later = new MapOutboxStore();
    later.records.put("m1", store.get("m1").toBuilder().setAttemptedAt(longAgo).build().toByteString());
    Outbox after = restart(server.url, later);
    Await.value(after.send(BOB, "next"));
    Await.equal(List.of(), after::messages);
    assertEquals(List.of("once", "next"), bobsMessages());
  }

  @Test
  void aRefusedMessageKeepsItsTextUntilARetrySucceeds() throws Exception {
    Outbox before = restart(server.url, new DirectoryOutboxStore(directory));
    Draft draft = Draft.of(StreamId.group("team"), "let me in");
    Await.value(before.send(draft));
    Await.equal(OutboxMessage.State.FAILED, () -> before.messages().get(0).state());

    Outbox after = restart(server.url, new DirectoryOutboxStore(directory));
    OutboxMessage failed = after.messages().get(0);
    assertEquals(draft, failed.draft());
    assertEquals(Code.NOT_FOUND, assertInstanceOf(Refused.class, failed.error().orElseThrow()).code());
    server.backend("AddMembers", Map.of("group_id", "team", "user_ids", List.of("alice")));
    Await.value(after.retry(draft.id()));
    Await.equal(List.of(), after::messages);
  }

  @Test
  void aTimelineIsFedEveryEntryOfABatch() throws Exception {
    CompletableFuture<Void> release = new CompletableFuture<>();
    AtomicInteger batched = new AtomicInteger();
    HoldfastClient bob = build(new Recorder().builder(library, server.url, "bob").store(new BatchStore() {
      @Override
      public Collection<Cursor> cursors() {
        return List.of();
      }

      @Override
      public void commit(Update update) {
        if (update.change() instanceof Message) {
          release.join();
        }
      }

      @Override
      public void commitBatch(List<Update> updates) {
        release.join();
        batched.addAndGet(updates.size());
      }
    }));
    Timeline timeline = Await.value(bob.conversations().openTimeline(ConversationId.user("alice"), state -> {}));
    HoldfastClient alice = build(new Recorder().builder(library, server.url, "alice"));
    List<String> texts = IntStream.range(0, 20).mapToObj(Integer::toString).toList();
    texts.forEach(text -> Await.value(alice.send(BOB, text)));
    Await.value(bob.history(BOB, 0, 1));
    release.complete(null);
    Await.equal(texts, () -> timeline.messages().stream().map(ChatMessage::content).toList());
    Await.until("a batch", () -> batched.get() > 0);
  }
}
