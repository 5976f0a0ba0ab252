-- Reads parts of a conversation's index.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: the two ends of a range of members, how many
-- Reply: {members}
-- Repeated: harmless, as it writes nothing.

return { redis.call('ZRANGEBYLEX', INDEX, ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4]) }
