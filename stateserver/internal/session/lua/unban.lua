-- Lifts bans, and keeps the times of the kicks, which renewals are checked against.
--
-- KEYS as in lib/session.lua
-- ARGV: device ID or '' for every ban but an erasure's
-- Reply: {}
-- Repeated: harmless.

even_if_full()
local kicks = redis.call('HGETALL', KICKS)
for i = 1, #kicks, 2 do
  if ARGV[2] == '' and kicks[i] ~= '\n' or ARGV[2] == kicks[i] then
    local kicked_at = parse_kick(kicks[i + 1])
    redis.call('HSET', KICKS, kicks[i], int(kicked_at) .. ' 0')
    journal('kicks', kicks[i])
  end
end
return {}
