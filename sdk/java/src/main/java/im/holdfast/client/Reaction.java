package im.holdfast.client;

import java.util.List;

/**
 * The users who have reacted to a message with one key, such as an emoji.
 *
 * @param users in the order in which they reacted
 */
public record Reaction(String key, int count, List<String> users) {}
