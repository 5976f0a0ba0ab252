package im.holdfast.client;

import java.util.List;

/**
 * A page of one conversation's messages, as they stand now.
 *
 * @param messages newest first, or oldest first for {@link MessageQuery#after}
 * @param more whether there are messages beyond the last one
 * @param moreNewer for {@link MessageQuery#around}, whether there are messages newer than the first one
 */
public record MessagePage(List<ChatMessage> messages, boolean more, boolean moreNewer) {}
