-- Ends the session of a closed connection. It leaves a brief tombstone, so that a renewal that is still on its way does
-- not recreate the session, unless the user has so many tombstones that they would slow down logins.
--
-- KEYS as in lib/session.lua
-- ARGV: connection ID, '1' for the tombstone
-- Reply: {1 if the user is watched}
-- Repeated: harmless.

redis.call('HDEL', SESSIONS, ARGV[2]) -- This also lets the next write through if Redis is full.
if ARGV[3] == '1' and redis.call('HLEN', SESSIONS) < 2 * MAX_DEVICES + 8 then
  save({ id = ARGV[2], login_at = 0, closed = RELEASED, gateway = '', device = '' }, GRACE_TTL)
end
if ARGV[3] == '1' then
  note_seen()
end
return { redis.call('EXISTS', WATCHERS) }
