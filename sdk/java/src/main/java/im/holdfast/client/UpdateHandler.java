package im.holdfast.client;

/** Receives updates, for an application that is content with cursors in memory. */
@FunctionalInterface
public interface UpdateHandler {
  /** An update for which this throws comes again later, unless it throws a {@link PermanentException}. */
  void handle(Update update) throws Exception;
}
