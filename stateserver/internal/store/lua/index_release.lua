-- Gives back a place that index_reserve holds for one caller alone.
--
-- KEYS[1] reserved
-- ARGV: group ID, holder
-- Reply: {}
-- Repeated: no effect.

local held = redis.call('HGET', KEYS[1], ARGV[2])
if held and string.match(held, ' (.*)$') == ARGV[3] then
  redis.call('HDEL', KEYS[1], ARGV[2])
end
return {}
