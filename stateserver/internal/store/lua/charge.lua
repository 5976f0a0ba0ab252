-- Adds to the bytes that a user has sent. A day begins with the first charge.
--
-- KEYS[1] usage, a hash: bytes, ends, last (the ID of the last charge)
-- ARGV: bytes, a random ID
-- Reply: {bytes used, when the day ends}
-- Repeated: no effect, unless another charge has come between.

local DAY = 86400000
local m = redis.call('HMGET', KEYS[1], 'bytes', 'ends', 'last')
local used, ends = tonumber(m[1] or '0'), tonumber(m[2] or '0')
if ends <= now then
  used, ends = 0, now + DAY
end
if ARGV[2] ~= '0' and ARGV[3] ~= m[3] then
  even_if_full()
  used = used + tonumber(ARGV[2])
  redis.call('HSET', KEYS[1], 'bytes', int(used), 'ends', int(ends), 'last', ARGV[3])
  redis.call('PEXPIRE', KEYS[1], int(ends - now))
end
return { used, ends }
