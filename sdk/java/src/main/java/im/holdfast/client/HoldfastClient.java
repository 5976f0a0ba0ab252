package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.Closed;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.HistoryCommand;
import im.holdfast.protocol.MessageCommand;
import java.net.URI;
import java.net.URISyntaxException;
import java.net.http.HttpClient;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * One user's connection to Holdfast, kept up from the first call until {@link #close}.
 *
 * <p>No method but {@code close} blocks. A call waits for a connection for as long as it takes; cancel its future, or
 * use {@code orTimeout} on it, to give up. Futures fail with a {@link HoldfastException}, and complete on worker
 * threads in no particular order.
 *
 * <p>The store and the listeners are called in order on one thread, and the client reads nothing while an update is
 * being committed. They may make calls, and wait for them by {@code join} or {@code get} on the future or one chained
 * to it. Any other wait for a call, such as {@code allOf} or a latch, is hidden from the client and never ends.
 */
public final class HoldfastClient implements AutoCloseable {
  private static final int MAX_MESSAGE_BYTES = 64 << 10;
  private static final int FIRST_APPLICATION_TYPE = 1000;

  private final Threads threads = new Threads(this::fail, this::unblockCallback);
  private final Duration timeout;
  private final Calls calls;
  private final Gate gate = new Gate();
  private final Turns<StreamId> sendTurns = new Turns<>();
  private final Receiver receiver;
  private final Watches watches;
  private final Manager manager;
  private final Conversations conversations;
  private OutboxQueue outbox; // the latest; only the loop uses it

  private HoldfastClient(Settings settings) {
    timeout = settings.timeout();
    calls = new Calls(settings, threads);
    LiveViews views = new LiveViews(calls);
    receiver = new Receiver(settings, threads, gate, calls, views, this::committed, this::streamStopped);
    watches = new Watches(calls, settings.onPresence());
    manager = new Manager(settings, threads, gate, calls, receiver, watches);
    conversations = new Conversations(this, views);
  }

  /** Starts to configure a client of the gateway at {@code ws://host:port} or {@code wss://host}. */
  public static Builder builder(String url) {
    return new Builder(url);
  }

  /**
   * Gives the user's ID once the client is logged in. After the timeout it fails with
   * {@link HoldfastException.NotConnected}, which names the latest failure; the client keeps trying all the same.
   */
  public CompletableFuture<String> connect() {
    return start(call -> {
      call.after(timeout, () -> call.fail(calls.notConnected()));
      call.whenOnline(session -> call.succeed(session.userId()));
    });
  }

  /** Sends a text message, as {@link #send(Draft)} does. */
  public CompletableFuture<Cursor> send(StreamId to, String content) {
    return send(Draft.of(to, content));
  }

  /**
   * Stores a message and gives where: for a direct message, in the sender's own inbox. The sender also receives it.
   *
   * <p>It is sent again under the same ID until the server acknowledges or refuses it, but not once the server may
   * have forgotten the ID. Messages to one address are stored in the order of the calls. After
   * {@link HoldfastException.OutcomeUnknown} or a cancellation, the message may have been stored.
   */
  public CompletableFuture<Cursor> send(Draft draft) {
    return send(draft.to(), Wire.encode(draft).build());
  }

  /**
   * Sends a message that answers another of the same conversation, as {@link #send(Draft)} does. If the server lacks
   * the feature "conversations", nothing is sent and the call fails with {@link Code#UNIMPLEMENTED}.
   */
  public CompletableFuture<Cursor> reply(Draft draft, MessageRef parent) {
    return send(draft.to(), Wire.encodeReply(draft, parent));
  }

  private CompletableFuture<Cursor> send(StreamId to, MessageCommand message) {
    return startSend(message, call -> new Send(call, message).start(sendTurns, to));
  }

  /** Sends a message once, to those who are connected and keeping up. It does not wait for a connection. */
  public CompletableFuture<Void> sendEphemeral(Draft draft) {
    MessageCommand.Builder message = Wire.encode(draft).setEphemeral(true);
    Command command = Wire.command(CommandType.MESSAGE, message);
    return startSend(message.build(), call -> {
      if (calls.session() == null) {
        call.fail(calls.notConnected());
      } else {
        call.perform(calls.session(), command, reply -> call.succeed(null), call::fail);
      }
    });
  }

  /** Starts a call, unless its message is too large. */
  <T> CompletableFuture<T> startSend(MessageCommand message, Consumer<Call<T>> body) {
    int size = message.getSerializedSize();
    if (size <= MAX_MESSAGE_BYTES) {
      return start(body);
    }
    CompletableFuture<T> refused = new CompletableFuture<>();
    refused.completeExceptionally(
        new Refused(Code.INVALID_ARGUMENT, "the message has " + size + " bytes; the limit is " + MAX_MESSAGE_BYTES));
    return refused;
  }

  /**
   * Opens the user's outbox, and sends what it holds. It needs no connection, and a client has one at a time. The
   * listener gets the messages now and after each change, on the callback thread; if it falls behind, only the latest.
   * The call fails with what the store throws, or with {@link Code#DATA_LOSS} and the key of an unreadable record.
   */
  public CompletableFuture<Outbox> openOutbox(OutboxStore store, Consumer<List<OutboxMessage>> listener) {
    Objects.requireNonNull(store, "store");
    Objects.requireNonNull(listener, "listener");
    return start(call -> {
      if (outbox != null && !outbox.isClosed()) {
        call.fail(new Refused(Code.FAILED_PRECONDITION, "the client has an open outbox already"));
      } else {
        outbox = new OutboxQueue(calls, sendTurns, gate, store, listener);
        outbox.open(call, new Outbox(this, outbox));
      }
    });
  }

  /** The user's conversations: their list and messages, read marks, amendments and settings. */
  public Conversations conversations() {
    return conversations;
  }

  /**
   * Watches the presence of up to 200 more users, on this connection and every later one, and reports it to
   * {@link Builder#onPresence}. If the server refuses one of them, the call fails and adds none.
   */
  public CompletableFuture<Void> watch(Collection<String> users) {
    List<String> checked = Watches.check(users);
    return start(call -> watches.watch(call, checked));
  }

  /** Stops watching up to 200 users. It takes effect after the calls of {@link #watch} that came before it. */
  public CompletableFuture<Void> unwatch(Collection<String> users) {
    List<String> checked = Watches.check(users);
    return start(call -> watches.unwatch(call, checked));
  }

  /**
   * Follows a topic on this connection and every later one, and completes when the server has begun it. After a
   * failure the topic is not followed. The user's inbox and groups need no subscription.
   */
  public CompletableFuture<Void> subscribe(String topic, Recovery recovery) {
    StreamId stream = StreamId.topic(topic);
    Objects.requireNonNull(recovery, "recovery");
    return start(call -> receiver.subscribe(call, stream, recovery));
  }

  /** Stops following a topic. Its cursor stays, so a later subscription continues from it. */
  public CompletableFuture<Void> unsubscribe(String topic) {
    StreamId stream = StreamId.topic(topic);
    return start(call -> receiver.unsubscribe(stream, () -> call.succeed(null)));
  }

  /**
   * Reads past entries. No cursor moves. Direct messages are in the user's own inbox.
   *
   * @param beforeSeq only entries below this seq; 0 starts at the newest
   * @param limit the most entries wanted; 0 leaves it to the server
   */
  public CompletableFuture<Page> history(StreamId stream, long beforeSeq, int limit) {
    if (beforeSeq < 0 || limit < 0) {
      throw new IllegalArgumentException("neither beforeSeq nor limit may be negative");
    }
    Command command = Wire.command(CommandType.HISTORY,
        HistoryCommand.newBuilder().setStream(stream.toString()).setBeforeSeq(beforeSeq).setLimit(limit));
    return start(call -> call.whenOnline(session -> readHistory(call, session, command)));
  }

  private static void readHistory(Call<Page> call, Session session, Command command) {
    session.request(command, reply -> call.succeed(Wire.page(reply)),
        failure -> call.retry(failure, next -> readHistory(call, next, command)));
  }

  /**
   * Runs one of the application's own commands, whose types start at 1000, and gives the data of its reply. It is
   * never sent twice: after {@link HoldfastException.OutcomeUnknown}, only the caller knows whether that is safe.
   */
  public CompletableFuture<ByteString> call(int type, ByteString data) {
    if (type < FIRST_APPLICATION_TYPE) {
      throw new IllegalArgumentException("an application's command types start at " + FIRST_APPLICATION_TYPE);
    }
    Command command = Command.newBuilder().setTypeValue(type).setData(data).build();
    return start(call -> call.whenOnline(
        session -> call.perform(session, command, reply -> call.succeed(reply.getData()), call::fail)));
  }

  /**
   * Gets a new token and presents it on the live connection, which applies the topic rights in it. The client does
   * so by itself before a token expires; call this when the user's rights have changed. If the token source throws,
   * the future fails with that.
   */
  public CompletableFuture<Void> refresh() {
    return start(call -> call.whenOnline(session -> presentToken(call, session)));
  }

  private static void presentToken(Call<Void> call, Session session) {
    session.token((token, e) -> {
      if (e != null) {
        call.fail(e);
      } else if (session.isOver()) {
        call.whenOnline(next -> presentToken(call, next));
      } else {
        session.refresh(token, () -> call.succeed(null),
            failure -> call.retry(failure, next -> presentToken(call, next)));
      }
    });
  }

  /**
   * Completes when the client has stopped and its last callback has returned: normally after {@link #close}, and
   * otherwise with the {@link HoldfastException.Closed} that says why.
   */
  public CompletableFuture<Void> closed() {
    CompletableFuture<Void> future = threads.newFuture();
    manager.finished.thenAcceptAsync(cause -> {
      if (cause.reason() == Closed.Reason.REQUESTED) {
        future.complete(null);
      } else {
        future.completeExceptionally(cause);
      }
    }, threads::complete);
    return future;
  }

  /**
   * Stops the client for good and fails the open calls. It waits up to 3 s for the server's close frame, the outbox's
   * store and a running callback, unless that is the caller; {@link #closed} tells when a slower one has returned.
   */
  @Override
  public void close() {
    threads.stopCallbacks();
    threads.post(() -> manager.stop(Closed.Reason.REQUESTED, null));
    if (threads.isCallback()) {
      return;
    }
    CountDownLatch finished = new CountDownLatch(1);
    manager.finished.thenRun(finished::countDown);
    try {
      finished.await(Connection.CLOSE_HANDSHAKE_WAIT.plusSeconds(1).toMillis(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  <T> CompletableFuture<T> start(Consumer<Call<T>> body) {
    return calls.start(call -> {
      manager.start();
      body.accept(call);
    });
  }

  private void committed(Cursor cursor) {
    if (outbox != null) {
      outbox.committed(cursor);
    }
  }

  private void streamStopped() {
    if (outbox != null) {
      outbox.dropUnexpected();
    }
  }

  private void fail(Throwable cause) {
    manager.stop(Closed.Reason.FAILED, cause);
  }

  private void unblockCallback() {
    manager.unblockCallback();
  }

  /** Configures a client. Only the token is required. It is not safe for concurrent use. */
  public static final class Builder {
    private final URI url;
    private final Map<String, String> headers = new HashMap<>();
    private Transport transport;
    private Callable<String> token;
    private String deviceId = "";
    private ByteString loginExtra = ByteString.EMPTY;
    private boolean fromHead;
    private Store store;
    private UpdateHandler onUpdate;
    private Consumer<Message> onEphemeral = message -> {};
    private Consumer<ConnectionState> onState = Builder::logState;
    private Consumer<StreamEvent> onStream = Builder::logStream;
    private Consumer<Event> onEvent;
    private PresenceListener onPresence = presence -> {};
    private Backoff backoff = new Backoff(Duration.ofMillis(250), Duration.ofSeconds(15));
    private Duration timeout = Duration.ofSeconds(30);
    private int maxCalls = 10_000;

    private Builder(String url) {
      // The URL stays out of the error, as it may hold credentials.
      String rule = "the URL must have the form ws://host:port or wss://host";
      try {
        this.url = new URI(url);
      } catch (URISyntaxException e) {
        throw new IllegalArgumentException(rule + ": " + e.getReason());
      }
      boolean webSocket = "ws".equals(this.url.getScheme()) || "wss".equals(this.url.getScheme());
      if (!webSocket || this.url.getHost() == null || this.url.getPort() > 0xffff || this.url.getFragment() != null) {
        throw new IllegalArgumentException(rule);
      }
    }

    /** Sets a token that never changes. */
    public Builder token(String fixed) {
      Text.checkUnicode("the token", fixed);
      return token(() -> fixed);
    }

    /**
     * Sets what is asked for a token at every login, and again before a token expires. It runs on a worker thread,
     * which is interrupted after the timeout. If it throws, other than a {@link PermanentException}, it is asked again.
     */
    public Builder token(Callable<String> source) {
      token = Objects.requireNonNull(source);
      return this;
    }

    /** Names this device. A login replaces the same user's earlier connection from the same device. */
    public Builder deviceId(String id) {
      deviceId = Text.checkId("the device ID", id);
      return this;
    }

    /** Sets what the server passes to the application's authenticate hook. */
    public Builder loginExtra(ByteString extra) {
      loginExtra = Objects.requireNonNull(extra);
      return this;
    }

    /**
     * Says whether a client that has no cursor for its inbox starts the inbox and the groups at their newest entry,
     * in place of replaying all that is retained. Lists and timelines still show the past. Default: false.
     */
    public Builder fromHead(boolean enabled) {
      fromHead = enabled;
      return this;
    }

    /** Receives each update, with cursors in memory: a new client starts from the oldest entry that is retained. */
    public Builder onUpdate(UpdateHandler handler) {
      onUpdate = Objects.requireNonNull(handler);
      return this;
    }

    /** Takes the place of {@link #onUpdate} when cursors must outlive the process. */
    public Builder store(Store durable) {
      store = Objects.requireNonNull(durable);
      return this;
    }

    /** Receives the messages that are not stored, such as "typing". */
    public Builder onEphemeral(Consumer<Message> listener) {
      onEphemeral = Objects.requireNonNull(listener);
      return this;
    }

    /** Receives the {@link Event} of each update that has one, once the update is committed. */
    public Builder onEvent(Consumer<Event> listener) {
      onEvent = Objects.requireNonNull(listener);
      return this;
    }

    /** Is told about the users that are watched. */
    public Builder onPresence(PresenceListener listener) {
      onPresence = Objects.requireNonNull(listener);
      return this;
    }

    /** Is told of each change of the connection. Without it, failures are logged. */
    public Builder onState(Consumer<ConnectionState> listener) {
      onState = Objects.requireNonNull(listener);
      return this;
    }

    /** Is told when a stream has caught up, is interrupted or has ended. Without it, interruptions are logged. */
    public Builder onStream(Consumer<StreamEvent> listener) {
      onStream = Objects.requireNonNull(listener);
      return this;
    }

    /** Sets what makes the WebSocket handshake, for a proxy or TLS settings of your own. */
    @NotOnAndroid
    public Builder httpClient(HttpClient client) {
      return transport(JdkTransport.of(Objects.requireNonNull(client)));
    }

    /** Sets the WebSocket library, in place of {@link #httpClient}. Android needs an {@link OkHttpTransport}. */
    public Builder transport(Transport library) {
      transport = Objects.requireNonNull(library);
      return this;
    }

    /** Sets a header of the handshake. */
    public Builder header(String name, String value) {
      if (Platform.HAS_HTTP_CLIENT) { // Otherwise a bad one is refused by build.
        JdkTransport.checkHeader(name, value);
      }
      if (name.toLowerCase(Locale.ROOT).startsWith("sec-websocket-")) {
        throw new IllegalArgumentException("the Sec-WebSocket headers belong to the handshake itself");
      }
      headers.put(name, value);
      return this;
    }

    /** Bounds the wait before a retry, which doubles with each failure and is jittered. Default: 250 ms to 15 s. */
    public Builder backoff(Duration min, Duration max) {
      backoff = new Backoff(min, max);
      return this;
    }

    /** Bounds getting a token, a dial, {@code connect}, and the wait for a sign of life. Default: 30 s. */
    public Builder timeout(Duration limit) {
      if (limit.toMillis() <= 0) {
        throw new IllegalArgumentException("the timeout must be positive");
      }
      timeout = limit;
      return this;
    }

    /** Bounds the calls that are open at once; further ones fail with RESOURCE_EXHAUSTED. Default: 10,000. */
    public Builder maxCalls(int limit) {
      if (limit <= 0) {
        throw new IllegalArgumentException("maxCalls must be positive");
      }
      maxCalls = limit;
      return this;
    }

    /** Makes a client. It connects at its first call, so its callbacks can be given a reference to it before. */
    public HoldfastClient build() {
      if (token == null) {
        throw new IllegalStateException("the client has no token");
      }
      if (store != null && onUpdate != null) {
        throw new IllegalStateException("the client has both a store and onUpdate; the store's commit replaces it");
      }
      if (transport == null && !Platform.HAS_HTTP_CLIENT) {
        throw new IllegalStateException("this platform has no java.net.http; set transport(new OkHttpTransport())");
      }
      Transport chosen = transport != null ? transport : JdkTransport.shared();
      chosen.check(url, headers);
      return new HoldfastClient(new Settings(
          url, chosen, Map.copyOf(headers), token, deviceId, loginExtra, fromHead,
          store != null ? store : new MemoryStore(onUpdate != null ? onUpdate : update -> {}),
          onEphemeral, onState, onStream, onEvent, onPresence, backoff, timeout, maxCalls));
    }

    private static void logState(ConnectionState state) {
      if (state instanceof ConnectionState.Disconnected lost && !lost.retryIn().isZero()) {
        Log.INFO.log("Reconnecting to Holdfast: " + lost.cause().getMessage(), null);
      } else if (state instanceof ConnectionState.Closed last && last.cause().reason() != Closed.Reason.REQUESTED) {
        Log.WARNING.log("The Holdfast client has stopped", last.cause());
      }
    }

    private static void logStream(StreamEvent event) {
      if (event instanceof StreamEvent.Interrupted interrupted) {
        Log.WARNING.log("Holdfast stream " + event.stream() + " is interrupted", interrupted.cause());
      }
    }
  }
}
