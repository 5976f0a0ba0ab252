-- Records that a StateServer uses this Redis, and lists those that have lately done so.
--
-- KEYS[1] servers, a hash from a StateServer's ID to the time at which its record expires
-- ARGV: the ID
-- Reply: {IDs}
-- Repeated: harmless.

even_if_full()
redis.call('HSET', KEYS[1], ARGV[2], int(now + RENEW_TTL))
redis.call('PEXPIRE', KEYS[1], int(RENEW_TTL))
local fields, servers = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #fields, 2 do
  if tonumber(fields[i + 1]) > now then
    servers[#servers + 1] = fields[i]
  else
    redis.call('HDEL', KEYS[1], fields[i])
  end
end
return { servers }
