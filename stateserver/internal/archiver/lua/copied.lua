-- Records that the archive has committed a copy, and trims what was held back for it.
--
-- KEYS as in lib/slot.lua; KEYS[5] rewritten
-- ARGV: the copy's epoch, head and number, the archive's floor and gap, '1' if it had entries, '1' as in copy.lua if it has
--   replaced the archive's, '1' if the stream has no conversations
-- Reply: {'ok'}, or {'behind'} if Redis has lost the slot or gone back in time since the copy was read
-- Repeated: harmless.

local epoch, head, version, floor, gap, advanced, forced, topic = unpack(ARGV, 2)
local number = tonumber(version)

local s = load_slot()
if not s or s.started < number and forced ~= '1' then
  return { 'behind' }
end
even_if_full()
local changes = redis.call('HGETALL', JOURNAL)
for i = 1, #changes, 2 do
  if changes[i + 1] ~= '0' and tonumber(changes[i + 1]) <= number then
    redis.call('HDEL', JOURNAL, changes[i])
    redis.call('HDEL', KEYS[5], string.match(changes[i], '^rewritten\n(.*)$') or '')
  end
end
if forced == '1' then
  redis.call('HSET', META, 'copy_started', int(math.max(s.started, number)))
end
if number < s.done then
  return { 'ok' }
elseif s.epoch ~= epoch or epoch == '' then
  redis.call('HSET', META, 'copy_done', version)
  return { 'ok' }
end

-- This trims as stream/lua/lib/push.lua would have.
local count, unarchived, needed = redis.call('LLEN', LOG), s.head - head, topic == '1' and 0 or s.head - s.safe
while count > unarchived and (count > MAX_COUNT or s.bytes > MAX_BYTES and count > 1)
  and (count > needed or count > MAX_COUNT + SPARE_COUNT or s.bytes > MAX_BYTES + SPARE_BYTES) do
  s.bytes, count = s.bytes - #redis.call('LPOP', LOG), count - 1
end
redis.call('HSET', META, 'copy_done', version, 'archived', head, 'archive_floor', floor, 'archive_gap', gap, 'bytes', int(s.bytes),
  unpack(advanced == '1' and { 'used', ARGV[1] } or {}))
return { 'ok' }
