-- Adds users to a group or removes them, and records that in its stream.
--
-- A version orders the changes to a group for its members' indexes. Unlike a seq it follows the clock, so it still
-- rises after the group has been deleted or Redis has gone back in time.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua; KEYS[4] ranges
-- KEYS[5] members, a sorted set with all scores 0
-- KEYS[6] former members, a sorted set by the seq of their removal
-- ARGV: epoch for a new group, tag, the record up to its body, '1' to add, sorted users...
-- Reply: {'ok', epoch, head, tag, the new entry or '', gateways, 1 if a fold is due, for each user the version since
--   which they are in or out}, {'deleting'}, {'backlog'} or {'no group', the version of its deletion or 0}
-- Repeated: no new entry, and the same versions.

local RANGES, MEMBERS, FORMER = KEYS[4], KEYS[5], KEYS[6]
local new_epoch, tag, record, adding = ARGV[2], ARGV[3], ARGV[4], ARGV[5] == '1'

local s = load_stream()
if not s then
  if not adding then
    return { 'no group', tonumber(redis.call('HGET', META, 'version') or '0') }
  elseif redis.call('HEXISTS', META, 'deleting') == 1 then
    return { 'deleting' }
  end
  s = create_stream(new_epoch)
  redis.call('HSET', META, 'pinned', '1')
  redis.call('PERSIST', META)
  redis.call('UNLINK', RANGES, MEMBERS, FORMER)
  journal('*', '')
elseif not adding then
  even_if_full()
elseif backlog_full(s.head, s.archived) then
  return { 'backlog' }
end

local function journal_user(user)
  journal('ranges', user)
  journal('members', user)
  journal('former', user)
end

local latest = tonumber(redis.call('HGET', META, 'version') or '0')
local seq, version = int(s.head + 1), math.max(latest + 1, now)
local changed, versions = {}, {}
for i = 6, #ARGV do
  local user = ARGV[i]
  local joined, removed, since = range_of(RANGES, user)
  local member = joined ~= nil and removed == 0
  if member ~= adding then
    if adding then
      redis.call('HSET', RANGES, user, seq .. ' 0 ' .. int(version))
      redis.call('ZADD', MEMBERS, '0', user)
      redis.call('ZREM', FORMER, user)
    else
      redis.call('HSET', RANGES, user, int(joined) .. ' ' .. seq .. ' ' .. int(version))
      redis.call('ZREM', MEMBERS, user)
      redis.call('ZADD', FORMER, seq, user)
    end
    journal_user(user)
    changed[#changed + 1], since = user, version
  end
  versions[#versions + 1] = since or latest
end

local entry, fold = '', false
if #changed > 0 then
  entry, s.bytes, fold = push(seq, tag, s.tag, record .. table.concat(changed, '\n'), s.bytes, s.safe, s.archived)
  s.head, s.tag = s.head + 1, tag
  redis.call('HSET', META, 'changed', seq, 'version', int(version))
  redis.call('PEXPIRE', LOG, LOG_TTL)
  journal('meta', 'changed')
  journal('meta', 'version')

  -- Forget the users who left before the oldest entry, since they have nothing more to read.
  trim_expired(s)
  for _, user in ipairs(redis.call('ZRANGEBYSCORE', FORMER, '-inf', int(history_floor(s)), 'LIMIT', 0, 1000)) do
    redis.call('HDEL', RANGES, user)
    redis.call('ZREM', FORMER, user)
    journal_user(user)
  end
end
return { 'ok', s.epoch, s.head, s.tag, entry, followers(), fold and 1 or 0, versions }
