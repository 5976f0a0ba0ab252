-- Raises the record of a group's member, and may change whether they have muted the group.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: the epoch, seq and tag of the checkpoint, user, the seq of their joining, record, '1' to mute, '0' to unmute or ''
-- Reply: {'ok'}, {'broken'} or {'no member'}
-- Repeated: harmless.

local user, muted = ARGV[5], ARGV[8]

even_if_full()
if not load_if_it_holds(ARGV[2], ARGV[3], ARGV[4]) then
  return { 'broken' }
end
local joined, removed = range_of(RANGES, user)
if not joined or removed > 0 then
  return { 'no member' }
elseif joined > tonumber(ARGV[6]) then
  return { 'broken' }
end
if tonumber(string.match(redis.call('HGET', MARKS, user) or '0 0 ', ' (%d+) ')) < joined then
  redis.call('HDEL', MARKS, user, user .. '\n') -- They are from an earlier membership.
end
journal('marks', user .. '\n')
if muted == '1' then
  redis.call('HSET', MARKS, user .. '\n', '1')
elseif muted == '0' then
  redis.call('HDEL', MARKS, user .. '\n')
end
raise_member(user, ARGV[7])
return { 'ok' }
