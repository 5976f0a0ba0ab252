-- Brings a user's list of groups up to a version of one group, and records the
-- change in their inbox.
--
-- KEYS[4] groups, a hash from group ID to version
-- KEYS[5] groups lately left, a sorted set by version. It keeps a delayed
--   addition from undoing a removal.
-- KEYS[6] reserved, as in index_reserve
-- ARGV: epoch to mint, tag, record, '1' if a member, group ID, version
-- Reply: {'ok', epoch, head, the new entry or '', gateways, the head's tag}, or
--   {'unchanged'} if the inbox has nothing to show
-- Repeated: no new entry.

local GROUPS, LEFT, RESERVED = KEYS[4], KEYS[5], KEYS[6]
local new_epoch, tag, record, member, group, version = unpack(ARGV, 2)

if member == '1' then
  redis.call('HDEL', RESERVED, group)
end

local listed = redis.call('HGET', GROUPS, group)
if tonumber(listed or redis.call('ZSCORE', LEFT, group) or '0') >= tonumber(version) then
  local s = load_stream()
  return s and { 'ok', s.epoch, s.head, '', followers(), s.tag } or { 'unchanged' }
end

even_if_full() -- the group has changed already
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

local s = load_stream() or mint(new_epoch)
local entry = push(s, tag, record)
redis.call('PEXPIRE', LOG, LOG_TTL)
keep(s)
return { 'ok', s.epoch, s.head, entry, followers(), s.tag }
