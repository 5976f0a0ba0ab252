package im.holdfast.client;

import java.util.List;
import java.util.Optional;

/**
 * A page of a group's members.
 *
 * @param members sorted by the UTF-8 bytes of their IDs, across pages too
 * @param total how many members the group has
 * @param nextPageToken asks for the next page, unless this is the last
 */
public record MemberPage(List<Member> members, int total, Optional<String> nextPageToken) {
  /**
   * A member of a group.
   *
   * @param readSeq how far they have read; 0 if they have neither marked nor sent anything
   */
  public record Member(String userId, long readSeq) {}
}
