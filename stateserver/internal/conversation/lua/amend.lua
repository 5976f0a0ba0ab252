-- Replaces a stored message, unless someone else has, and appends the event that says so.
--
-- KEYS as in lib/checkpoint.lua
-- KEYS[10] amended, a sorted set by time of the digests of recent amendments
-- KEYS[11] rewritten, a hash from seq to the message as it now is, until the archive has that
-- ARGV: the message's epoch, seq and tag, the SHA-1 of its body as it was read, the new body or '' to change nothing, the
--   amendment's digest or '', the sender as in stream/lua/append.lua, '1' for even if Redis is full, the event's tag, its
--   record or '' for none, a record that does not refer to the message, and if the message was read from the archive its
--   header and the number of the archive's last copy at that time
-- Reply: {'ok'}, with an event {'ok', epoch, seq, tag, entry, gateways, 1 if a fold is due}, {'conflict'}, {'blocked'},
--   {'backlog'} or {'no member'}
-- Repeated: 'conflict'.

local AMENDED, REWRITTEN, seq = KEYS[10], KEYS[11], tonumber(ARGV[3])
local sha1, body, digest, sender, force, tag, record, bare_record, archived_header, copy = unpack(ARGV, 5)

local s = load_stream()
if not s or s.epoch ~= ARGV[2] then
  return { 'conflict' }
end
s.floor = s.head - redis.call('LLEN', LOG)
local old = entry_or_saved(s, seq)
local unchanged = old and redis.sha1hex(string.sub(old, 16)) == sha1
if not old then -- Any amendment since it was read is either in rewritten, or has been copied.
  old, unchanged = archived_header, seq <= s.floor and redis.call('HGET', META, 'copy_done') == copy
end
if not unchanged or string.sub(old, 1, 4) ~= ARGV[4] then
  return { 'conflict' }
end

local changed = redis.call('HGET', META, 'changed') -- Every group has this, and no inbox.
local refusal
if changed then
  refusal = sender_refusal(RANGES, true, sender)
else
  refusal = redis.call('HEXISTS', META, sender) == 1 and 'blocked'
end
if refusal then
  return { refusal }
elseif force == '1' then
  even_if_full()
elseif backlog_full(s.head, s.archived) then
  return { 'backlog' }
end

local reply = { 'ok' }
if body ~= '' then
  local new = string.sub(old, 1, 15) .. body
  if seq > s.floor then
    redis.call('LSET', LOG, index(s, seq), new) -- This is the first write, since older access rules forbid it.
    s.bytes = s.bytes + #new - #old
  end
  local saved = saved_at(seq)
  if saved then
    replace_saved(seq, saved, new)
  end
  if BACKED then
    redis.call('HSET', REWRITTEN, int(seq), new)
    journal('rewritten', int(seq))
  end
  if record == '' then
    redis.call('HSET', META, 'bytes', int(s.bytes))
    return reply
  end

  -- Every member gets the event, and one who has joined since the message was sent has no right to it.
  if changed and tonumber(changed) > seq then
    record = bare_record
  end
  local entry, _, fold = push(int(s.head + 1), tag, s.tag, record, s.bytes, s.safe, s.archived)
  redis.call('PEXPIRE', LOG, LOG_TTL)
  reply = { 'ok', s.epoch, s.head + 1, tag, record == bare_record and entry or entry .. new, followers(), fold and 1 or 0 }
end
if digest ~= '' then
  redis.call('ZADD', AMENDED, ARGV[1], digest)
  redis.call('ZREMRANGEBYSCORE', AMENDED, '-inf', int(now - DEDUPE_PERIOD))
  redis.call('PEXPIRE', AMENDED, int(DEDUPE_PERIOD))
end
return reply
