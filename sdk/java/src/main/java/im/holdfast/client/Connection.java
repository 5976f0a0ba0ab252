package im.holdfast.client;

import com.google.protobuf.ByteString;
import im.holdfast.client.HoldfastException.ConnectionLost;
import java.time.Duration;

/**
 * One WebSocket, for one attempt to connect. It delivers a whole message, and then no other until {@link #resume}.
 * However it ends, it reports that once. Each {@link Transport} has a subclass, and the loop calls these methods.
 */
abstract class Connection {
  /** What a connection reports, on the loop. */
  interface Events {
    void opened();

    void received(ByteString message);

    void ended(ConnectionLost cause);
  }

  static final Duration CLOSE_HANDSHAKE_WAIT = Duration.ofSeconds(2);
  /** How long a connection reads on after a failed write, as some close codes forbid a reconnect. */
  static final Duration CLOSE_FRAME_WAIT = Duration.ofSeconds(1);
  static final int NORMAL_CLOSURE = 1000;
  static final int ABNORMAL_CLOSURE = 1006;
  static final String TEXT_MESSAGE = "the server sent a text message; is it a Holdfast gateway?";

  private static final int DEFAULT_LIMIT = 2 << 20; // twice the largest snapshot

  final long generation;
  final Threads threads;
  private final Events events;
  private boolean open;
  private boolean paused;
  private boolean draining; // messages are discarded, to get to the server's close frame
  private boolean ended;

  private volatile long heard; // only the thread that reads the socket writes it
  private volatile int limit = DEFAULT_LIMIT;

  Connection(long generation, Threads threads, Events events) {
    this.generation = generation;
    this.threads = threads;
    this.events = events;
  }

  abstract void dial(Settings settings);

  /** Queues a message. The session bounds their number. */
  abstract void write(ByteString message);

  abstract boolean isWriting();

  /** Asks the socket for the next message. */
  abstract void requestNext();

  /** Has the socket read all that comes, without waiting to be asked. */
  abstract void requestAll();

  abstract void sendClose();

  /** Frees the socket, or gives up the dial, without a close frame. */
  abstract void abort();

  /** Sets the size of the largest message that may arrive. */
  final void limit(int bytes) {
    limit = bytes;
  }

  final int limit() {
    return limit;
  }

  final String tooLarge() {
    return "the server sent a message of more than " + limit + " bytes";
  }

  /** A counter that changes whenever anything arrives, even part of a message. */
  final long heard() {
    return heard;
  }

  /** Is called by the thread that reads the socket. */
  final void noteHeard() {
    heard++;
  }

  final boolean isPaused() {
    return paused;
  }

  final boolean isEnded() {
    return ended;
  }

  /** Whether messages still pass, in either direction. */
  final boolean isActive() {
    return !ended && !draining;
  }

  final void resume() {
    if (isActive()) {
      paused = false;
      requestNext();
    }
  }

  /** Reports the end of the handshake. */
  final void noteOpened() {
    if (ended) { // The connection was ended during the dial.
      abort();
      return;
    }
    open = true;
    resume();
    events.opened();
  }

  /** Reports a whole message. */
  final void deliver(ByteString message) {
    if (isActive()) {
      paused = true;
      events.received(message);
    }
  }

  /** Sends a close frame, waits a bounded time for the server's, and aborts. */
  final void close() {
    if (!open) {
      end("closed", null);
    } else if (!ended) {
      sendClose();
      drain(CLOSE_HANDSHAKE_WAIT, "closed without the server's answer", null);
    }
  }

  /** Discards messages until the server's close frame comes, and ends the connection if none does in time. */
  final void drain(Duration timeout, String why, Throwable cause) {
    if (isActive()) {
      draining = true;
      requestAll();
      threads.after(timeout, () -> end(why, cause));
    }
  }

  /** Ends the connection with the server's close code. */
  final void endWithCode(int code, String reason) {
    String why = code == ABNORMAL_CLOSURE
        ? "the connection ended without a close frame"
        : "closed by the server (" + code + ")" + (reason.isEmpty() ? "" : ": " + reason);
    end(new ConnectionLost(code, why, null));
  }

  /** Gives the connection up, or the attempt to make it. */
  final void end(String why, Throwable cause) {
    end(new ConnectionLost(open ? ABNORMAL_CLOSURE : 0, why, cause));
  }

  private void end(ConnectionLost cause) {
    if (ended) {
      return;
    }
    ended = true;
    if (!open || cause.closeCode() == ABNORMAL_CLOSURE) {
      abort();
    } else {
      threads.after(CLOSE_HANDSHAKE_WAIT, this::abort); // The close frame is being answered.
    }
    events.ended(cause);
  }
}
