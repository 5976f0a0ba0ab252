-- Reserves a place in a user's index of groups, until index_update.lua fills it.
--
-- KEYS[1] groups
-- KEYS[2] reserved, a hash from group ID to "expires holder". The holder is '' once several calls rely on the place,
--   so that none of them cancels it.
-- ARGV: group ID, holder, the most groups
-- Reply: {'ok'} or {'full'}
-- Repeated: 'ok' again, for the same place.

local GROUPS, RESERVED = KEYS[1], KEYS[2]
local group, holder, limit = ARGV[2], ARGV[3], tonumber(ARGV[4])
local RESERVE_TTL = CLOCK_SKEW + 60000 -- At least a minute, even by the clock that is furthest ahead.

if redis.call('HEXISTS', GROUPS, group) == 1 then
  return { 'ok' }
end
even_if_full() -- Whether a full Redis refuses the addition is decided by members_change.lua.

local function full()
  local others = redis.call('HLEN', RESERVED) - redis.call('HEXISTS', RESERVED, group)
  return redis.call('HLEN', GROUPS) + others >= limit
end

if full() then
  local places = redis.call('HGETALL', RESERVED)
  for i = 1, #places, 2 do
    if tonumber(string.match(places[i + 1], '^%d+')) <= now then
      redis.call('HDEL', RESERVED, places[i])
    end
  end
  if full() then
    return { 'full' }
  end
end

local held = redis.call('HGET', RESERVED, group)
if held and string.match(held, ' (.*)$') ~= holder then
  holder = ''
end
redis.call('HSET', RESERVED, group, int(now + RESERVE_TTL) .. ' ' .. holder)
redis.call('PEXPIRE', RESERVED, int(RESERVE_TTL))
return { 'ok' }
