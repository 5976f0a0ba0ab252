package im.holdfast.driver;

import im.holdfast.client.Change;
import im.holdfast.client.ConnectionState;
import im.holdfast.client.Cursor;
import im.holdfast.client.HoldfastClient;
import im.holdfast.client.Message;
import im.holdfast.client.Recovery;
import im.holdfast.client.Store;
import im.holdfast.client.StreamId;
import im.holdfast.client.Update;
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
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  private final Map<StreamId, Cursor> cursors = new HashMap<>();
  private int commits;

  public static void main(String[] args) throws IOException {
    HoldfastClient client = HoldfastClient.builder(args[0])
        .token(args[1])
        .deviceId("driver")
        .backoff(Duration.ofMillis(1), Duration.ofMillis(20))
        .store(new Driver())
        .onStream(event -> {})
        .onState(state -> {
          if (state instanceof ConnectionState.Connected) {
            OUT.println("connected");
          }
        })
        .build();
    try (client) {
      client.subscribe(args[4], Recovery.REPLAY).join();
      List<CompletableFuture<Void>> sends = new ArrayList<>();
      for (StreamId to : List.of(StreamId.user(args[2]), StreamId.group(args[3]), StreamId.topic(args[4]))) {
        for (int n = 0; n < Integer.parseInt(args[5]); n++) {
          String content = Integer.toString(n);
          sends.add(client.send(to, content)
              .thenAccept(at -> OUT.println("sent " + to + " " + at.seq() + " " + content)));
        }
      }
      sends.forEach(CompletableFuture::join);
      System.in.transferTo(OutputStream.nullOutputStream());
    }
    client.closed().join();
  }

  @Override
  public Collection<Cursor> cursors() {
    return cursors.values();
  }

  @Override
  public void commit(Update update) throws IOException {
    if (++commits % 1000 == 300) {
      throw new IOException("failed before saving");
    }
    cursors.put(update.cursor().stream(), update.cursor());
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
    if (commits % 1000 == 700) {
      throw new IOException("failed after saving");
    }
  }
}
