package im.holdfast.client;

/** A change in how one stream flows. */
public sealed interface StreamEvent {
  /** The stream concerned. */
  StreamId stream();

  /** Replay is over: all that the server had is committed. It comes again after each reconnect or interruption. */
  record Live(StreamId stream) implements StreamEvent {}

  /** A commit has failed, or the server cannot serve the stream now. The client will resume it. */
  record Interrupted(StreamId stream, Throwable cause) implements StreamEvent {}

  /** The user may no longer follow the stream. A group begins again by itself; a topic needs a new subscription. */
  record Ended(StreamId stream, HoldfastException.Refused cause) implements StreamEvent {}
}
