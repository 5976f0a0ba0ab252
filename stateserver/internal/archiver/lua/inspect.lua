-- Finds for a sweep whether a slot has something to archive or may be evicted, and does its upkeep.
--
-- KEYS as in lib/slot.lua; KEYS[5] sessions, and then the parts of the checkpoint
-- ARGV: '1' to have all of its fields copied, for how long it must have been idle or '0' to evict none, its routes' TTL
-- Reply: {'absent'}, or {'ok', the number of its last copy, since when it has something to archive or 0, 1 if it is idle}
-- Repeated: harmless.

local s = load_slot()
if not s then
  return { 'absent' }
end
even_if_full()
redis.call('HSETNX', META, 'used', ARGV[1])
trim_expired(s)

-- What leaves Redis must do so by eviction, and whole. An inbox or a group would otherwise lose its marks.
local left = redis.call('PTTL', META)
if s.head > 0 and left >= 0 and left < META_TTL / 2 then
  redis.call('PEXPIRE', META, META_TTL)
end
for i = 6, #KEYS do
  if redis.call('PTTL', KEYS[i]) >= 0 then
    redis.call('PEXPIRE', KEYS[i], META_TTL)
  end
end

-- An idle slot is copied whole once more, in case a StateServer that keeps no journal has changed it.
local idle = ARGV[3] ~= '0' and idle_for(tonumber(ARGV[3]), tonumber(ARGV[4]), KEYS[5])
if idle or ARGV[2] == '1' then
  redis.call('HSET', JOURNAL, '*\n', '0')
end
local oldest = math.max(s.archived, s.floor) < s.head and entry_at(s, math.max(s.archived, s.floor) + 1)
local since = oldest and stored_at(oldest) or (s.done == 0 or s.archived < s.head or redis.call('EXISTS', JOURNAL) == 1) and now or 0
return { 'ok', s.done, since, idle and 1 or 0 }
