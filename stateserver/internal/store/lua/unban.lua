-- Lifts bans, and keeps the memory of the kicks.
--
-- ARGV: device ID or '' for every ban
-- Reply: {}
-- Repeated: harmless.

even_if_full()
local kicks = redis.call('HGETALL', KICKS)
for i = 1, #kicks, 2 do
  if ARGV[2] == '' or ARGV[2] == kicks[i] then
    local kicked_at = parse_kick(kicks[i + 1])
    redis.call('HSET', KICKS, kicks[i], int(kicked_at) .. ' 0')
  end
end
return {}
