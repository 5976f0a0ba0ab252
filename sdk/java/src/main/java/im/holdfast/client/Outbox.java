package im.holdfast.client;

import im.holdfast.protocol.MessageCommand;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;

/**
 * Saves each message before it sends it, so that one which was written offline is still sent after a restart, and is
 * stored once however late that is. Open one with {@link HoldfastClient#openOutbox}. No method needs a connection.
 */
public final class Outbox implements AutoCloseable {
  private final HoldfastClient client;
  private final OutboxQueue queue;

  Outbox(HoldfastClient client, OutboxQueue queue) {
    this.client = client;
    this.queue = queue;
  }

  /** The messages, oldest first. They may be ahead of what the listener has been given. */
  public List<OutboxMessage> messages() {
    return queue.messages();
  }

  /** Adds a text message, as {@link #send(Draft)} does. */
  public CompletableFuture<OutboxMessage> send(StreamId to, String content) {
    return send(Draft.of(to, content));
  }

  /**
   * Adds a message, and completes once it is saved; the listener is told what becomes of it. Adding a listed message
   * again does nothing, and gives it as it stands. The call fails with what the store throws, with
   * {@link Code#INVALID_ARGUMENT} if a different message is listed under the ID, and with
   * {@link Code#RESOURCE_EXHAUSTED} beyond 1,000 unsent messages or 16 MiB. Cancelling the future does not take the
   * message back.
   */
  public CompletableFuture<OutboxMessage> send(Draft draft) {
    return add(Wire.encode(draft).build());
  }

  /** Adds a message that answers another of the same conversation, as {@link #send(Draft)} does. */
  public CompletableFuture<OutboxMessage> reply(Draft draft, MessageRef parent) {
    return add(Wire.encodeReply(draft, parent));
  }

  private CompletableFuture<OutboxMessage> add(MessageCommand message) {
    return client.startSend(message, call -> queue.add(call, message));
  }

  /**
   * Puts a failed message last, to be sent again. It fails with {@link Code#NOT_FOUND} if the ID is not listed, and
   * with {@link Code#FAILED_PRECONDITION} if the message has not failed. If the store cannot save the retry, the call
   * fails and the message stays failed.
   */
  public CompletableFuture<Void> retry(String id) {
    Objects.requireNonNull(id, "id");
    return client.start(call -> queue.retry(call, id));
  }

  /**
   * Removes a message that has failed or has not been attempted; for any other it fails with
   * {@link Code#FAILED_PRECONDITION}. If the store cannot delete it, the call fails and so does the message.
   */
  public CompletableFuture<Void> discard(String id) {
    Objects.requireNonNull(id, "id");
    return client.start(call -> queue.discard(call, id));
  }

  /** Stops sending, and leaves the waiting messages in the store. Closing the client does so too. It does not block. */
  @Override
  public void close() {
    queue.close();
  }
}
