-- Reads all of an inbox's order.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: none
-- Reply: {members}
-- Repeated: harmless, as it writes nothing.

return { redis.call('ZRANGE', ORDER, 0, -1) }
