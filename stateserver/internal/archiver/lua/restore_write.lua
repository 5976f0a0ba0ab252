-- Writes some of a slot that is being restored. The last call writes meta, which makes the slot present.
--
-- KEYS as in lib/slot.lua
-- ARGV: the token, '1' for even if Redis is full, and then commands: each a name, a part, how many arguments, and those
-- Reply: {'ok', 1 if the slot has bans or groups}, or {'overtaken'} if the token is gone
-- Repeated: writes the same again, and after the last call 'overtaken'.

if load_slot() or redis.call('HGET', META, 'restoring') ~= ARGV[2] then
  return { 'overtaken' }
elseif ARGV[3] == '1' then
  even_if_full()
end
redis.call('HSET', META, 'restoring', ARGV[2]) -- A full Redis refuses this.
local keys, i = keys_by_part(), 4
while i <= #ARGV do
  local count = tonumber(ARGV[i + 2])
  redis.call(ARGV[i], keys[ARGV[i + 1]], unpack(ARGV, i + 3, i + 2 + count))
  i = i + 3 + count
end
return { 'ok', keys.kicks and math.min(1, redis.call('EXISTS', keys.kicks, keys.groups)) or 0 }
