-- Records that the other copy of a direct message may be owed an amendment.
--
-- KEYS[1] owed, a sorted set of such records by the time at which any StateServer is to finish them
-- ARGV: record
-- Reply: {}
-- Repeated: harmless.

redis.call('ZREM', KEYS[1], ARGV[2]) -- Removing first lets ZADD through if Redis is full.
redis.call('ZADD', KEYS[1], int(now + OWED_DELAY), ARGV[2])
return {}
