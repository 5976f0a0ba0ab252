-- Brings a user's index of groups up to a version of one group, and records the change in their inbox.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua, for the inbox
-- KEYS[4] groups, a hash from group ID to version
-- KEYS[5] groups lately left, a sorted set by version. It keeps a delayed addition from undoing a removal.
-- KEYS[6] reserved, as in index_reserve.lua
-- ARGV: epoch for a new inbox, tag, record, '1' if a member, group ID, version
-- Reply: {'ok', epoch, head, tag, the new entry or '', gateways, 1 if a fold is due}, or {'unchanged'} if there is
--   nothing to push
-- Repeated: no new entry.

local GROUPS, LEFT, RESERVED = KEYS[4], KEYS[5], KEYS[6]
local new_epoch, tag, record, member, group, version = unpack(ARGV, 2)

if member == '1' then
  redis.call('HDEL', RESERVED, group)
end

local listed = redis.call('HGET', GROUPS, group)
if tonumber(listed or redis.call('ZSCORE', LEFT, group) or '0') >= tonumber(version) then
  local s = load_stream()
  return s and { 'ok', s.epoch, s.head, s.tag, '', followers() } or { 'unchanged' }
end

even_if_full() -- The group has changed already, so the index must follow.
journal('groups', group)
journal('left', group)
if member == '1' then
  redis.call('HSET', GROUPS, group, version)
  redis.call('ZREM', LEFT, group)
else
  redis.call('HDEL', GROUPS, group)
  redis.call('ZREMRANGEBYSCORE', LEFT, '-inf', int(now - TOMBSTONE_TTL))
  redis.call('ZADD', LEFT, version, group)
  redis.call('PEXPIRE', LEFT, TOMBSTONE_TTL)
  if not listed then
    return { 'unchanged' }
  end
end

local s = load_stream() or create_stream(new_epoch)
local entry, _, fold = push(int(s.head + 1), tag, s.tag, record, s.bytes, s.safe, s.archived)
redis.call('PEXPIRE', LOG, LOG_TTL)
prolong(s)
fold = fold or (s.pinned and member ~= '1') -- The removal drops any settings of the group, and must not expire unfolded.
return { 'ok', s.epoch, s.head + 1, tag, entry, followers(), fold and 1 or 0 }
