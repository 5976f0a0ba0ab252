-- Reads a gateway's lease. It writes nothing.
--
-- KEYS[1] lease
-- Reply: {push address, or '' if there is no lease}

return { redis.call('HGET', KEYS[1], 'address') or '' }
