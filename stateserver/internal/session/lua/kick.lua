-- Evicts a user's sessions. The kick is also recorded, for sessions that Redis has lost and a renewal would restore.
--
-- KEYS as in lib/session.lua
-- ARGV: device ID or '' for all, the length of a ban or 0 to leave it as it is
-- Reply: {evictions}
-- Repeated: closes sessions that have begun since.

local device, ban = ARGV[2], tonumber(ARGV[3])

even_if_full()
local records = load_sessions()
for _, r in ipairs(records) do
  if r.closed == 0 and (device == '' or r.device == device) then
    evict(r, KICKED)
  end
end

local _, earlier_ban = parse_kick(redis.call('HGET', KICKS, device))
redis.call('HSET', KICKS, device, string.format('%d %d', now, ban > 0 and now + ban or earlier_ban))
journal('kicks', device)

local kicks, longest = redis.call('HGETALL', KICKS), now
for i = 1, #kicks, 2 do
  local kicked_at, banned_until = parse_kick(kicks[i + 1])
  local needed_until = math.max(kicked_at + KICK_TTL, banned_until)
  if needed_until <= now then
    redis.call('HDEL', KICKS, kicks[i])
    journal('kicks', kicks[i])
  end
  longest = math.max(longest, needed_until)
end
redis.call('PEXPIRE', KICKS, int(longest - now))
return { evictions(records) }
