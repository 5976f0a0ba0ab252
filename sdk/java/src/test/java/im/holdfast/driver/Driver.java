package im.holdfast.driver;

import im.holdfast.client.Change;
import im.holdfast.client.ConnectionState;
import im.holdfast.client.Cursor;
import im.holdfast.client.HoldfastClient;
import im.holdfast.client.Message;
import im.holdfast.client.OkHttpTransport;
import im.holdfast.client.Recovery;
import im.holdfast.client.Store;
import im.holdfast.client.StreamId;
import im.holdfast.client.Update;
import im.holdfast.client.UpdateHandler;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** The Java client's driver for the tests in test/sdk, whose package doc says what it must do. */
final class Driver implements Store {
  static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  private final Map<StreamId, Cursor> cursors = new HashMap<>();
  private UpdateHandler saved = Driver::printBriefly;
  private volatile boolean reliable;
  private int commits;

  public static void main(String[] args) throws IOException {
    Driver store = new Driver();
    HoldfastClient.Builder builder = HoldfastClient.builder(args[0]);
    if (Boolean.getBoolean("okhttp")) {
      builder.transport(new OkHttpTransport());
    }
    HoldfastClient client = builder
        .token(args[1])
        .deviceId("driver")
        .backoff(Duration.ofMillis(1), Duration.ofMillis(20))
        .store(store)
        .onStream(event -> {})
        .onState(state -> {
          if (state instanceof ConnectionState.Connected) {
            OUT.println("connected");
          }
        })
        .build();
    try (client) {
      if (args.length == 2) {
        Orders orders = new Orders(client, () -> store.reliable = true);
        store.saved = orders::saved;
        orders.obey(System.in);
      } else {
        converse(client, args[2], args[3], args[4], Integer.parseInt(args[5]));
      }
    }
    client.closed().join();
  }

  private static void converse(HoldfastClient client, String peer, String group, String topic, int count)
      throws IOException {
    client.subscribe(topic, Recovery.REPLAY).join();
    List<CompletableFuture<Void>> sends = new ArrayList<>();
    for (StreamId to : List.of(StreamId.user(peer), StreamId.group(group), StreamId.topic(topic))) {
      for (int n = 0; n < count; n++) {
        String content = Integer.toString(n);
        sends.add(client.send(to, content)
            .thenAccept(at -> OUT.println("sent " + to + " " + at.seq() + " " + content)));
      }
    }
    sends.forEach(CompletableFuture::join);
    System.in.transferTo(OutputStream.nullOutputStream());
  }

  @Override
  public Collection<Cursor> cursors() {
    return cursors.values();
  }

  @Override
  public void commit(Update update) throws Exception {
    commits = reliable ? 0 : commits + 1;
    if (commits % 1000 == 300) {
      throw new IOException("failed before saving");
    }
    cursors.put(update.cursor().stream(), update.cursor());
    saved.handle(update);
    if (commits % 1000 == 700) {
      throw new IOException("failed after saving");
    }
  }

  private static void printBriefly(Update update) {
    String at = update.cursor().stream() + " " + update.cursor().seq();
    if (update.change() instanceof Message message) {
      OUT.println("message " + at + " " + message.from() + " " + message.content());
    } else if (update.change() instanceof Change.Membership) {
      OUT.println("membership " + at);
    } else if (update.change() instanceof Change.Begin) {
      OUT.println("begin " + at);
    } else {
      OUT.println("unknown " + at);
    }
  }
}
