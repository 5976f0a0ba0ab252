package im.holdfast.client;

import com.google.protobuf.ByteString;
import java.util.List;
import java.util.Optional;

/** What an {@link Update} brings: a {@link Message}, or one of the records here. */
public sealed interface Change permits Message, Change.Membership, Change.Begin, Change.Unknown {
  /** A change to a group. It arrives in the group's stream and in the inbox of each user concerned. */
  record Membership(String group, List<String> added, List<String> removed) implements Change {}

  /**
   * The stream starts, or starts over, after the update's cursor. One that simply resumes has no Begin.
   * {@link Update#truncated} says whether entries before it are missing.
   *
   * @param snapshot a topic's state up to and including the cursor, which replaces the application's own
   */
  record Begin(Reason reason, Optional<ByteString> snapshot) implements Change {
    /** Why a stream begins. */
    public enum Reason {
      /** The client had no cursor. */
      FRESH,
      /** Entries after the cursor have left history. */
      TRIMMED,
      /** The stream was lost or deleted, and has started again. */
      NEW_EPOCH,
      /** The server's store has lost recent writes. */
      DIVERGED,
      /** The user left the group and joined again. */
      REJOINED,
      /** A reason that is newer than this client. */
      OTHER
    }

    /** Whether the application has missed entries, or has seen some that the server no longer has. */
    public boolean continuityLost() {
      return reason != Reason.FRESH;
    }
  }

  /** An entry that this client cannot read. Its cursor must be committed all the same. */
  record Unknown(int type, ByteString data) implements Change {}
}
