package im.holdfast.client;

/** What to do with a frame, or what came of a commit. */
enum Verdict {
  /** Of an earlier generation: ignore it. */
  STALE,
  /** The stream is paused: ignore it. */
  PAUSED,
  /** Committed before: ignore it. */
  DUPLICATE,
  /** The stream is now paused: subscribe again. */
  GAP,
  /** Have the application commit it, then tell the gate how that went. */
  COMMIT,
  /** The cursor has advanced. */
  APPLIED,
  /** The stream is now paused: reload its cursor, then subscribe again. */
  FAILED,
  /** The stream continues from the cursor. */
  RESUMED,
  /** The stream has caught up. */
  LIVE,
  /** The stream has stopped. */
  ENDED
}
