package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.time.Instant;

/**
 * A message as received: the sender's {@link Draft}, and what the server adds.
 *
 * @param from the sender's user ID
 */
public record Message(String from, StreamId to, String content, ByteString extra, int type, String id, Instant sentAt)
    implements Change {}
