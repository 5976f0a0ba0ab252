-- Reads a gateway's lease.
--
-- KEYS[1] lease
-- ARGV: none
-- Reply: {push address, or '' if there is no lease}
-- Repeated: harmless, as it writes nothing.

return { redis.call('HGET', KEYS[1], 'address') or '' }
