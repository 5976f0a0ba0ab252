-- Counts a user's groups, leaving one out. It writes nothing.
--
-- KEYS[1] groups
-- ARGV: group ID
-- Reply: {count}

return { redis.call('HLEN', KEYS[1]) - redis.call('HEXISTS', KEYS[1], ARGV[2]) }
