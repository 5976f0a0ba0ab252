package im.holdfast.client;

import java.util.List;
import java.util.Optional;

/**
 * A page of the user's conversations.
 *
 * @param rows pinned first, then the most recently active
 * @param totalUnread the unread of all conversations that are not muted, on this page or not
 * @param next the query for the next page, unless this is the last
 */
public record ConversationPage(List<Conversation> rows, int totalUnread, Optional<ConversationQuery> next) {}
