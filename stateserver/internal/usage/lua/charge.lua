-- Adds to what a user has used in a period, which begins with the first charge.
--
-- KEYS[1] a hash: bytes (the amount, whatever its unit), ends, last (the ID of the last charge)
-- ARGV: amount, a random ID, the length of the period
-- Reply: {the amount used, when the period ends}
-- Repeated: no effect, unless another charge has come between.

local m = redis.call('HMGET', KEYS[1], 'bytes', 'ends', 'last')
local used, ends = tonumber(m[1] or '0'), tonumber(m[2] or '0')
if ends <= now then
  used, ends = 0, now + tonumber(ARGV[4])
end
if ARGV[2] ~= '0' and ARGV[3] ~= m[3] then
  even_if_full()
  used = used + tonumber(ARGV[2])
  redis.call('HSET', KEYS[1], 'bytes', int(used), 'ends', int(ends), 'last', ARGV[3])
  redis.call('PEXPIRE', KEYS[1], int(ends - now))
end
return { used, ends }
