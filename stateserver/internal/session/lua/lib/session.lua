-- Names the keys of every script that works on a user's sessions, and the close codes.
--
-- KEYS[1] sessions, a hash from connection ID to "expires login_at closed gateway\ndevice". closed is 0, or 00 for a
--   session that was written in lease mode and lasts long, or the close code in a tombstone, which is the record of a
--   session that has ended.
-- KEYS[2] kicks, a hash from device ID ('' for all, and '\n' for all while the user is being erased) to "kicked_at banned_until"
-- KEYS[3] meta, of the user's inbox
-- KEYS[4] watchers, a sorted set of the gateways that watch the user's presence, by the time at which that expires
-- selene: allow(unused_variable)
local SESSIONS, KICKS, META, WATCHERS, RELEASED, KICKED, REPLACED = KEYS[1], KEYS[2], KEYS[3], KEYS[4], 1000, 4003, 4004
