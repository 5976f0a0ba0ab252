package im.holdfast.client;

import java.util.Optional;

/**
 * One step of a stream, for the application to commit.
 *
 * @param cursor where the stream stands once the change is committed
 * @param previous where it stood before; a {@link Store} that finds another cursor there is racing a second process
 */
public record Update(Change change, Cursor cursor, Optional<Cursor> previous) {}
