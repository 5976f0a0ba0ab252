package im.holdfast.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import im.holdfast.protocol.BeginReason;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.SubscribeCommand;
import java.io.IOException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class BatchTest extends Scripted {
  /** Each transaction, as "FIRST-LAST" or "SEQ". */
  private final BlockingQueue<String> commits = new LinkedBlockingQueue<>();
  private final Semaphore release = new Semaphore(0);
  private volatile long refused = -1;

  /** A store whose commits of 120 and of 124 alone wait for the release. */
  private class Ledger implements Store {
    private final Map<StreamId, Cursor> cursors = new HashMap<>();

    @Override
    public Collection<Cursor> cursors() {
      return cursors.values();
    }

    @Override
    public void commit(Update update) throws IOException {
      if (update.cursor().seq() == 120 || update.cursor().seq() == 124) {
        release.acquireUninterruptibly();
      }
      save(List.of(update));
    }

    void save(List<Update> updates) throws IOException {
      Cursor first = updates.get(0).cursor();
      Cursor last = updates.get(updates.size() - 1).cursor();
      commits.add(first.seq() + (updates.size() == 1 ? "" : "-" + last.seq()));
      if (first.seq() <= refused && refused <= last.seq()) {
        throw new IOException("refused");
      }
      for (Update update : updates) {
        assertEquals(Optional.ofNullable(cursors.put(last.stream(), update.cursor())), update.previous());
      }
    }
  }

  private class Batches extends Ledger implements BatchStore {
    @Override
    public void commitBatch(List<Update> updates) throws IOException {
      save(updates);
    }
  }

  /** Lets the waiting commit end, once the client has read all that the peer wrote. */
  private void releaseAfterReading(Peer peer) throws IOException {
    expectNoCommand(peer);
    release.release();
  }

  private void expectCommits(String... wanted) {
    assertEquals(List.of(wanted), List.of(wanted).stream().map(ignored -> Await.next(commits)).toList());
  }

  @Test
  void aBatchHasUpTo256WaitingEntriesOfOneStream() throws Exception {
    Peer peer = online(builder().store(new Batches()));
    peer.deliver(INBOX, LongStream.rangeClosed(121, 400).toArray());
    peer.begin("group:team", 0, BeginReason.FRESH);
    peer.deliver("group:team", 1, 2);
    peer.deliver(INBOX, 401, 401, 402, 403, 405);
    releaseAfterReading(peer);
    expectCommits("120", "121-376", "377-400", "0", "1-2", "401", "402-403");
    assertEquals(Peer.at(INBOX, 403),
        SubscribeCommand.parseFrom(peer.expect(CommandType.SUBSCRIBE).getData()).getResume());
  }

  @Test
  void aBatchEndsOnceItReaches1MiB() throws Exception {
    Peer peer = online(builder().store(new Batches() {
      @Override
      public void commit(Update update) throws IOException {
        client.history(ALICE, 0, 0).join(); // The client then reads more than it would by itself.
        save(List.of(update));
      }
    }));
    Command history = peer.expect(CommandType.HISTORY);
    var large = Command.newBuilder().setTypeValue(77).setData(ByteString.copyFrom(new byte[60_000]));
    for (long seq = 121; seq <= 140; seq++) {
      peer.write(large.setCursor(Peer.at(INBOX, seq)));
    }
    peer.answer(history);
    expectCommits("120", "121-138", "139-140");
  }

  @Test
  void afterAFailedBatchAsManyEntriesAreCommittedOneAtATime() throws Exception {
    refused = 123;
    Peer peer = online(builder().store(new Batches()));
    peer.deliver(INBOX, 121, 122, 123, 124);
    releaseAfterReading(peer);
    expectCommits("120", "121-124");
    peer.answer(peer.expect(CommandType.SUBSCRIBE));
    peer.begin(INBOX, 120, BeginReason.RESUMED);
    peer.deliver(INBOX, 121, 122, 123, 124);
    expectCommits("121", "122", "123");

    Command again = peer.expect(CommandType.SUBSCRIBE);
    refused = -1;
    peer.answer(again);
    peer.begin(INBOX, 122, BeginReason.RESUMED);
    peer.deliver(INBOX, 123, 124, 125, 126);
    releaseAfterReading(peer);
    expectCommits("123", "124", "125-126");
  }

  @Test
  void aBatchCarriesItsEventsAndTheListenerGetsEach() throws Exception {
    BlockingQueue<Event> events = new LinkedBlockingQueue<>();
    final class WithEvents extends Ledger implements BatchEventStore {
      @Override
      public void commitEvent(Update update, Event event) throws IOException {
        save(List.of(update));
      }

      @Override
      public void commitBatch(List<Update> updates, Map<Cursor, Event> byCursor) throws IOException {
        assertEquals(updates.stream().map(Update::cursor).toList(), List.copyOf(byCursor.keySet()));
        save(updates);
      }
    }
    Peer peer = online(builder().store(new WithEvents()).onEvent(events::add));
    peer.deliver(INBOX, 121, 122, 123);
    releaseAfterReading(peer);
    expectCommits("120", "121-123");
    for (int i = 0; i < 3; i++) {
      assertTrue(Await.next(events) instanceof Event.Posted);
    }
  }

  @Test
  void anEventStoreThatCannotTakeEventsInABatchGetsThemOneAtATime() throws Exception {
    final class Both extends Batches implements EventStore {
      @Override
      public void commitEvent(Update update, Event event) throws IOException {
        save(List.of(update));
      }
    }
    Peer peer = online(builder().store(new Both()));
    peer.deliver(INBOX, 121, 122);
    releaseAfterReading(peer);
    expectCommits("120", "121", "122");
  }
}
