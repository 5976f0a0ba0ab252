package im.holdfast.client;

/** How a topic catches up. Choose it by what the data is. */
public enum Recovery {
  /**
   * For changes that must all be applied. The topic continues from the committed cursor. With none, or one that
   * history no longer reaches, it begins at its snapshot, or else at its oldest entry.
   */
  REPLAY,
  /** Sets the committed cursor aside and begins at the snapshot, or else at the oldest entry; then as REPLAY. */
  SNAPSHOT,
  /** For state that overwrites itself. Begins with the newest entry, and skips to the newest whenever it is behind. */
  LATEST_ONLY
}
