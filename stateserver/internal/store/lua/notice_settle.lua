-- Removes a notice, and may queue it or its successor in its place.
--
-- KEYS[1] queue
-- ARGV: notice, the next notice or '', its delay
-- Reply: {}
-- Repeated: harmless.

if redis.call('ZREM', KEYS[1], ARGV[2]) == 1 and ARGV[3] ~= '' then
  redis.call('ZADD', KEYS[1], int(now + tonumber(ARGV[4])), ARGV[3])
end
return {}
