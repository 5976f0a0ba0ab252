-- Renews or removes a gateway's lease. It expires by Redis's own clock.
--
-- KEYS[1] lease, a hash: serial, address, void_before
-- ARGV: serial, push address or '' to remove the lease, TTL, void_before
-- Reply: {the serial held before, or 0}
-- Repeated: replies with its own serial.

local previous = tonumber(redis.call('HGET', KEYS[1], 'serial') or '0')
if ARGV[3] == '' then
  redis.call('DEL', KEYS[1])
elseif tonumber(ARGV[2]) >= previous then
  even_if_full()
  redis.call('HSET', KEYS[1], 'serial', ARGV[2], 'address', ARGV[3], 'void_before', ARGV[5])
  redis.call('PEXPIRE', KEYS[1], ARGV[4])
end
return { previous }
