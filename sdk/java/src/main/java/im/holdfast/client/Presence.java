package im.holdfast.client;

import java.time.Instant;
import java.util.Optional;

/**
 * Whether a watched user is connected.
 *
 * @param online stays true for 10 s after the user's last connection has closed
 * @param lastSeen when a user who is not online last was, if the server knows
 */
public record Presence(String userId, boolean online, Optional<Instant> lastSeen) {}
