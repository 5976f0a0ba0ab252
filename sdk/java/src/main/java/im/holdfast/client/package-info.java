/**
 * A Holdfast client. Start at {@link im.holdfast.client.HoldfastClient}.
 *
 * <p>The invariant: a stream's cursor moves only when the application has committed it, and only to the next entry or
 * to where the server says that the stream begins again.
 *
 * <p>The public types are safe for concurrent use. The others belong to one thread of each client, its loop, and so
 * have no locks; {@code Threads} says what runs where.
 */
package im.holdfast.client;
