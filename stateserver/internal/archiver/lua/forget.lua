-- Deletes keys that a slot can do without.
--
-- KEYS: those
-- ARGV: none
-- Reply: {}
-- Repeated: harmless.

redis.call('UNLINK', unpack(KEYS))
return {}
