package im.holdfast.client;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Collects what a client tells its application. */
final class Recorder {
  final BlockingQueue<Update> updates = new LinkedBlockingQueue<>();
  final BlockingQueue<Message> ephemerals = new LinkedBlockingQueue<>();
  final BlockingQueue<ConnectionState> states = new LinkedBlockingQueue<>();
  final BlockingQueue<StreamEvent> events = new LinkedBlockingQueue<>();

  /** Returns a builder that is complete except for a store or an update handler. */
  HoldfastClient.Builder builder(Library library, String url, String token) {
    return library.builder(url).token(token).backoff(Duration.ofMillis(2), Duration.ofMillis(20))
        .onEphemeral(ephemerals::add).onState(states::add).onStream(events::add);
  }

  /** Waits for the next state of this type, and skips the others. */
  <T extends ConnectionState> T state(Class<T> type) {
    ConnectionState state = Await.next(states);
    return type.isInstance(state) ? type.cast(state) : state(type);
  }

  /** Waits for the stream's next event of this type, and skips the others. */
  <T extends StreamEvent> T event(Class<T> type, StreamId stream) {
    StreamEvent event = Await.next(events);
    return type.isInstance(event) && event.stream().equals(stream) ? type.cast(event) : event(type, stream);
  }

  /** Waits for the stream's next change of this type, and skips the others. */
  <T extends Change> T change(Class<T> type, StreamId stream) {
    Update update = Await.next(updates);
    boolean match = type.isInstance(update.change()) && update.cursor().stream().equals(stream);
    return match ? type.cast(update.change()) : change(type, stream);
  }

  List<Long> seqs(int count) {
    List<Long> seqs = new ArrayList<>();
    while (seqs.size() < count) {
      seqs.add(Await.next(updates).cursor().seq());
    }
    return seqs;
  }
}
