-- Holds a place in a user's list of groups, until index_update fills it.
--
-- KEYS[1] groups
-- KEYS[2] reserved, a hash from group ID to "lapses holder". The holder is ''
--   once several calls rely on the place, so that none of them gives it back.
-- ARGV: group ID, holder, the most groups
-- Reply: {'ok'} or {'full'}
-- Repeated: 'ok' again holds the same place.

local GROUPS, RESERVED = KEYS[1], KEYS[2]
local group, holder, limit = ARGV[2], ARGV[3], tonumber(ARGV[4])
local RESERVE_TTL = CLOCK_SKEW + 60000 -- a minute by any clock

if redis.call('HEXISTS', GROUPS, group) == 1 then
  return { 'ok' }
end
even_if_full() -- the group's own write decides that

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
