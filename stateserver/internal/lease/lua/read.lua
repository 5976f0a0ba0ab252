-- Reads a gateway's lease.
--
-- KEYS[1] lease
-- ARGV: none
-- Reply: {push address or '' if there is no lease, void_before}
-- Repeated: harmless, as it writes nothing.

local lease = redis.call('HMGET', KEYS[1], 'address', 'void_before')
return { lease[1] or '', tonumber(lease[2] or '0') }
