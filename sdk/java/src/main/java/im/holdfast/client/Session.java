package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.ConnectionLost;
import im.holdfast.client.HoldfastException.Refused;
import im.holdfast.protocol.Command;
import im.holdfast.protocol.CommandType;
import im.holdfast.protocol.HeartbeatCommand;
import im.holdfast.protocol.LoginCommand;
import im.holdfast.protocol.LoginReply;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** One attempt to connect, and all that ends with it: commands and their replies, heartbeats, the token's refresh. */
final class Session implements Connection.Events {
  /** What a session reports. */
  interface Events {
    void opened(Session session);

    /** Takes a frame that is not a reply. Reading then waits until the receive queue resumes it. */
    void received(Session session, Command frame);

    void ended(Session session, ConnectionLost cause);
  }

  private record Pending(Consumer<Command> onReply, Consumer<HoldfastException> onFailure) {}

  static final int MAX_STREAMS = 1000;

  private static final int MAX_RECEIVE_BYTES = 64 << 20; // caps the limit that the login reply names
  private static final Duration DEFAULT_DEDUPE = Duration.ofMinutes(10);
  private static final Duration STABLE_AFTER = Duration.ofSeconds(5);

  final Connection connection;
  final ReceiveQueue queue;
  /** The streams for which PAUSE has been sent since they were last subscribed to. */
  final Set<StreamId> paused = new HashSet<>();
  /** How often each stream was restarted since it last made progress. */
  final Map<StreamId, Integer> restarts = new HashMap<>();

  private final Settings settings;
  private final Threads threads;
  private final Events events;
  private final Map<Integer, Pending> pending = new LinkedHashMap<>();
  private final Set<Future<?>> timers = new HashSet<>();
  private int lastId;
  private LoginReply loginReply; // null before the login
  private long loginNanos;
  private boolean progressed;
  private long heardBefore;
  private long silentSinceNanos;
  private Runnable cancelHeartbeat = () -> {};
  private Runnable cancelRefresh = () -> {};

  Session(long generation, Settings settings, Threads threads, Events events) {
    this.connection = settings.transport().newConnection(generation, threads, this);
    this.queue = new ReceiveQueue(connection, threads, Commit.takesBatches(settings.store()));
    this.settings = settings;
    this.threads = threads;
    this.events = events;
  }

  long generation() {
    return connection.generation;
  }

  boolean isOver() {
    return connection.isEnded();
  }

  String userId() {
    return loginReply.getUserId();
  }

  /** Whether the latest reply to LOGIN or REFRESH named this feature. */
  boolean offers(String feature) {
    return loginReply.getFeaturesList().contains(feature);
  }

  Duration dedupeWindow() {
    return loginReply.getDedupeSeconds() > 0 ? Duration.ofSeconds(loginReply.getDedupeSeconds()) : DEFAULT_DEDUPE;
  }

  /** Notes that something was committed or acknowledged. */
  void noteProgress() {
    progressed = true;
  }

  /** Whether the connection made progress or stayed logged in for a while, which resets the backoff. */
  boolean isStable() {
    return progressed || loginReply != null && System.nanoTime() - loginNanos >= STABLE_AFTER.toNanos();
  }

  /** Runs a task later, unless the session ends first. The result cancels it. */
  Runnable after(Duration delay, Runnable task) {
    timers.removeIf(Future::isDone);
    Future<?> timer = threads.after(delay, () -> {
      if (!isOver()) {
        task.run();
      }
    });
    timers.add(timer);
    return () -> timer.cancel(false);
  }

  /** Sends a command once. Later, exactly one of the two is called; the failure is a refusal or a lost connection. */
  void request(Command command, Consumer<Command> onReply, Consumer<HoldfastException> onFailure) {
    do {
      lastId++;
    } while (lastId == 0 || pending.containsKey(lastId));
    ByteString frame = command.toBuilder().setRequestId(lastId).build().toByteString();

    int limit = loginReply == null ? 0 : loginReply.getMaxSendBytes();
    if (limit > 0 && frame.size() > limit) { // The server would answer by closing the connection.
      String why = "the command has " + frame.size() + " bytes; the server's limit is " + limit;
      threads.post(() -> onFailure.accept(new Refused(Code.INVALID_ARGUMENT, why)));
    } else if (pending.size() - MAX_STREAMS > settings.maxCalls()) { // Cancelled calls still await their replies.
      String why = pending.size() + " commands are waiting for a reply";
      threads.post(() -> onFailure.accept(new Refused(Code.RESOURCE_EXHAUSTED, why)));
    } else {
      pending.put(lastId, new Pending(onReply, onFailure));
      connection.write(frame);
    }
  }

  /** Asks the application for a token. */
  void token(BiConsumer<String, Throwable> then) {
    threads.fetch(() -> Text.checkUnicode("the token", settings.token().call()), settings.timeout(), then);
  }

  void login(
      String token, List<Cursor> resume, boolean fromHead, Runnable onSuccess, Consumer<HoldfastException> onFailure) {
    var login = credentials(token).setFromHead(fromHead)
        .addAllResume(resume.stream().map(Wire::encode).collect(Lists.immutable()));
    request(Wire.command(CommandType.LOGIN, login), reply -> {
      accept(reply);
      loginNanos = System.nanoTime();
      scheduleHeartbeat();
      onSuccess.run();
    }, onFailure);
  }

  void refresh(String token, Runnable onSuccess, Consumer<HoldfastException> onFailure) {
    request(Wire.command(CommandType.REFRESH, credentials(token)), reply -> {
      accept(reply);
      onSuccess.run();
    }, onFailure);
  }

  private LoginCommand.Builder credentials(String token) {
    return LoginCommand.newBuilder().setToken(token).setExtra(settings.loginExtra()).setDeviceId(settings.deviceId())
        .addFeatures(FeatureCommand.FEATURE);
  }

  private void accept(Command reply) {
    LoginReply offered = Wire.parse(LoginReply.parser(), reply.getData());
    // The reply to REFRESH need not repeat the limits.
    loginReply = loginReply == null
        ? offered : loginReply.toBuilder().clearExpiresAt().clearFeatures().mergeFrom(offered).build();
    if (loginReply.getMaxReceiveBytes() != 0) {
      connection.limit((int) Math.min(Integer.toUnsignedLong(loginReply.getMaxReceiveBytes()), MAX_RECEIVE_BYTES));
    }
    scheduleRefresh();
  }

  /** Schedules the token's next refresh. If every try fails, the server closes the connection with 4002. */
  private void scheduleRefresh() {
    cancelRefresh.run();
    if (loginReply.getExpiresAt() == 0 || isOver()) {
      return;
    }
    Duration delay = refreshDelay(loginReply.getExpiresAt() - System.currentTimeMillis());
    cancelRefresh = after(delay, () -> token((token, e) -> {
      if (e != null) {
        scheduleRefresh();
      } else if (!isOver()) {
        refresh(token, () -> {}, failure -> scheduleRefresh());
      }
    }));
  }

  /**
   * When to refresh a token: at three quarters of its remaining life. A token of an hour is refreshed after 45 minutes,
   * and if that fails again with 3m45s, 56s and 14s left.
   */
  static Duration refreshDelay(long millisLeft) {
    if (millisLeft <= 0) { // The server has accepted the token, so our clock must be ahead. Use a fixed delay.
      return Duration.ofSeconds(30);
    }
    long millis = Math.max(millisLeft - millisLeft / 4, 1000);
    return Duration.ofMillis(Math.min(millis, Duration.ofDays(365).toMillis())); // Timers count in nanoseconds.
  }

  private void scheduleHeartbeat() {
    long seconds = loginReply == null ? 0 : loginReply.getHeartbeatSeconds();
    boolean sooner = seconds > 0 && Duration.ofSeconds(seconds).compareTo(settings.timeout()) < 0;
    cancelHeartbeat.run();
    cancelHeartbeat = after(sooner ? Duration.ofSeconds(seconds) : settings.timeout(), this::heartbeat);
  }

  /** Sends a heartbeat, or gives up if nothing has been heard for the timeout since an earlier one. */
  private void heartbeat() {
    // Silence does not count while we wait for the application, as nothing is read then.
    if (connection.heard() != heardBefore || connection.isPaused()) {
      heardBefore = connection.heard();
      silentSinceNanos = System.nanoTime();
    } else if (System.nanoTime() - silentSinceNanos >= settings.timeout().toNanos()) {
      connection.end("no sign of life from the server for " + settings.timeout().toMillis() + " ms", null);
      return;
    }
    // Heartbeats also keep the server from timing us out while we are not reading, and so cannot answer its pings.
    if (loginReply != null && !connection.isWriting()) {
      var beat = HeartbeatCommand.newBuilder().setTimestamp(System.currentTimeMillis());
      connection.write(Wire.command(CommandType.HEARTBEAT, beat).toByteString());
    }
    scheduleHeartbeat();
  }

  @Override
  public void opened() {
    silentSinceNanos = System.nanoTime();
    scheduleHeartbeat();
    events.opened(this);
  }

  @Override
  public void received(ByteString message) {
    try {
      Command frame = Wire.parse(Command.parser(), message);
      if (frame.getRequestId() == 0) {
        events.received(this, frame);
      } else {
        answer(pending.remove(frame.getRequestId()), frame);
      }
      queue.advance();
    } catch (Wire.Malformed e) {
      connection.end("the server broke the protocol", e.getCause());
    }
  }

  private static void answer(Pending command, Command reply) {
    if (command == null) {
      return;
    }
    if (reply.getCode() != 0) {
      command.onFailure().accept(Wire.refusal(reply));
      return;
    }
    try {
      command.onReply().accept(reply);
    } catch (Wire.Malformed e) {
      command.onFailure().accept(new HoldfastException.OutcomeUnknown(e));
    }
  }

  @Override
  public void ended(ConnectionLost cause) {
    timers.forEach(timer -> timer.cancel(false));
    events.ended(this, cause); // This comes first, so that no retry of the failures below picks this session.
    pending.values().forEach(command -> command.onFailure().accept(cause));
    pending.clear();
  }
}
