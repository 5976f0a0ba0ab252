-- Removes a notice, and may queue it again, or others, in its place.
--
-- KEYS[1] queue
-- ARGV: notice, then any number of notices, each followed by its delay
-- Reply: {}
-- Repeated: harmless.

if redis.call('ZREM', KEYS[1], ARGV[2]) == 1 then
  for i = 3, #ARGV, 2 do
    redis.call('ZADD', KEYS[1], int(now + tonumber(ARGV[i + 1])), ARGV[i])
  end
end
return {}
