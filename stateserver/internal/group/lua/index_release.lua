-- Cancels a reservation that index_reserve.lua made, unless another caller relies on it too.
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
