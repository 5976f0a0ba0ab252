package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;

import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.WatchCommand;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Watching presence, against a scripted server. */
class WatchTest extends Scripted {
  private final Observer.Watching told = new Observer.Watching();

  private Peer watching(List<String> users) throws Exception {
    Peer peer = online(builder().onPresence(told).onUpdate(seen.updates::add));
    watch(peer, users);
    return peer;
  }

  private void watch(Peer peer, List<String> users) throws IOException {
    var watched = client.watch(users);
    peer.answer(expectAdd(peer, users));
    Await.value(watched);
  }

  private Peer reconnect(Peer old) throws Exception {
    old.cut();
    Peer peer = accept();
    peer.login();
    return peer;
  }

  private static Command expectAdd(Peer peer, List<String> users) throws IOException {
    Command command = peer.expect(CommandType.WATCH);
    assertEquals(WatchCommand.newBuilder().addAllAdd(users).build(), WatchCommand.parseFrom(command.getData()));
    return command;
  }

  private static Command expectRemove(Peer peer, String user) throws IOException {
    Command command = peer.expect(CommandType.WATCH);
    assertEquals(WatchCommand.newBuilder().addRemove(user).build(), WatchCommand.parseFrom(command.getData()));
    return command;
  }

  private static void presence(Peer peer, String user, boolean online) throws IOException {
    var presence = im.holdfast.protocol.Presence.newBuilder().setUserId(user).setOnline(online);
    peer.write(Wire.command(CommandType.PRESENCE, presence).toBuilder());
  }

  private static void end(Peer peer, String user, Code code) throws IOException {
    peer.write(Command.newBuilder().setType(CommandType.END).setCode(code.ordinal())
        .setCursor(im.holdfast.protocol.Cursor.newBuilder().setStream("presence:" + user)));
  }

  private static List<String> users(int from, int to) {
    return IntStream.range(from, to).mapToObj(i -> "u" + (1000 + i)).toList();
  }

  @Test
  void onlyChangesAreReportedAndNothingReachesTheStore() throws Exception {
    Peer peer = watching(List.of("bob"));
    peer.begin("presence:bob", 0, BeginReason.FRESH);
    presence(peer, "bob", true);
    peer.live("presence:bob", 0);
    presence(peer, "stranger", true);
    assertEquals("bob online", Await.next(told.lines));
    peer.deliver(INBOX, 121);
    assertEquals(List.of(120L, 121L), seen.seqs(2));

    peer = reconnect(peer);
    peer.answer(expectAdd(peer, List.of("bob")));
    presence(peer, "bob", true);
    expectNoCommand(peer);
    presence(peer, "bob", false);
    assertEquals("bob offline", Await.next(told.lines));
  }

  @Test
  void aLoginSendsTheWatchesInBatches() throws Exception {
    Peer peer = watching(users(0, 200));
    watch(peer, users(200, 250));
    peer = reconnect(peer);
    peer.answer(expectAdd(peer, users(0, 200)));
    peer.answer(expectAdd(peer, users(200, 250)));
    expectNoCommand(peer);
  }

  @Test
  void aRefusedBatchIsSentOneByOne() throws Exception {
    Peer peer = reconnect(watching(List.of("bob", "carol", "dave")));
    peer.refuse(expectAdd(peer, List.of("bob", "carol", "dave")), Code.PERMISSION_DENIED);
    peer.answer(expectAdd(peer, List.of("bob")));
    peer.refuse(expectAdd(peer, List.of("carol")), Code.PERMISSION_DENIED);
    peer.answer(expectAdd(peer, List.of("dave")));
    assertEquals("carol PERMISSION_DENIED", Await.next(told.lines));
    expectNoCommand(peer);
    expectAdd(reconnect(peer), List.of("bob", "dave"));
  }

  @ParameterizedTest
  @EnumSource(names = {"INVALID_ARGUMENT", "INTERNAL", "UNAVAILABLE"})
  void aTemporaryEndBringsAnotherWatch(Code code) throws Exception {
    Peer peer = watching(List.of("bob", "carol"));
    end(peer, "bob", code);
    peer.answer(expectAdd(peer, List.of("bob")));
    presence(peer, "bob", true);
    assertEquals("bob online", Await.next(told.lines));
  }

  @ParameterizedTest
  @EnumSource(names = {"PERMISSION_DENIED", "RESOURCE_EXHAUSTED"})
  void anyOtherEndIsReportedAndFinal(Code code) throws Exception {
    Peer peer = watching(List.of("bob"));
    end(peer, "bob", code);
    assertEquals("bob " + code, Await.next(told.lines));
    expectNoCommand(reconnect(peer));
  }

  @Test
  void anUnwatchWaitsForTheWatchBeforeIt() throws Exception {
    Peer peer = online(builder().onPresence(told));
    client.watch(List.of("bob"));
    var unwatched = client.unwatch(List.of("bob"));
    peer.refuse(expectAdd(peer, List.of("bob")), Code.UNAVAILABLE);
    peer.answer(expectAdd(peer, List.of("bob")));
    peer.answer(expectRemove(peer, "bob"));
    Await.value(unwatched);
    expectNoCommand(reconnect(peer));
  }

  @Test
  void aWatchThatIsRefusedOrCancelledLeavesNothing() throws Exception {
    Peer peer = online(builder());
    var refused = client.watch(List.of("bob"));
    peer.refuse(expectAdd(peer, List.of("bob")), Code.PERMISSION_DENIED);
    assertEquals(Code.PERMISSION_DENIED, Await.failure(Refused.class, refused).code());
    var cancelled = client.watch(List.of("carol"));
    expectAdd(peer, List.of("carol"));
    cancelled.cancel(false);
    expectRemove(peer, "carol");
    expectNoCommand(reconnect(peer));
  }

  @Test
  void aSlowListenerGetsTheLatest() throws Exception {
    CompletableFuture<Void> release = new CompletableFuture<>();
    Peer peer = online(builder().onPresence(presence -> {
      told.changed(presence);
      release.join();
    }));
    watch(peer, List.of("bob", "carol"));
    presence(peer, "bob", true);
    assertEquals("bob online", Await.next(told.lines));
    for (int i = 0; i < 100; i++) {
      presence(peer, "bob", i % 2 == 0);
    }
    presence(peer, "carol", true);
    expectNoCommand(peer);
    release.complete(null);
    assertEquals("bob offline", Await.next(told.lines));
    assertEquals("carol online", Await.next(told.lines));
  }
}
