-- Reads what the archive lacks of a slot: the entries after a position, a page at a time, and with the last page the fields
-- that have changed. So the archive always has a slot as it was at one moment. The caller holds the stream's lock there.
--
-- KEYS as in lib/slot.lua. Without the other parts, it asks to be called again if it needs them.
-- ARGV: the epoch, seq and tag of the position, the number of the archive's last copy, budget, '1' for all fields,
--   '1' if the slot is to replace the archive's even though it is behind
-- Reply: {'absent'}, {'behind'} if Redis lacks something that the archive has, {'more', epoch, the seq before the entries,
--   entries, 1 if all fields are needed}, or 'ok' with the same and then: the head's tag, the number of this copy, and the
--   fields as {part, field, value or nil}...
-- Repeated: reads the same again, under a higher number.

local after, tag, version, budget = tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6])
local whole, forced, has_parts = ARGV[7] == '1', ARGV[8] == '1', KEYS[5]

local s = load_slot()
if not s then
  return { 'absent' }
elseif s.epoch ~= ARGV[2] then
  after, tag, whole = 0, NO_TAG, true
end
s.floor = s.head - math.min(s.head, redis.call('LLEN', LOG))
if s.started < version and not forced or after > s.head or after >= s.floor and tag ~= NO_TAG and tag ~= tag_at(s, after) then
  return { 'behind' }
end

-- The journal is no guide if the archive has gone back in time, or has missed entries.
whole = whole or version == 0 or version < s.done or after < s.floor
after = math.max(after, s.floor)
local entries = page(s, after + 1, 1, s.head - after, budget, 0)
if after + #entries < s.head or not has_parts and (whole or redis.call('EXISTS', JOURNAL) == 1) then
  return { 'more', s.epoch, after, entries, whole and 1 or 0 }
elseif #entries == 0 and not has_parts then
  return { 'ok', s.epoch, after, entries, 0, s.tag, version, {} }
end

version = math.max(version + 1, s.started + 1, now) -- It follows the clock, so that no number is used again after a loss.
even_if_full()
if not forced then -- Otherwise the slot stays behind until the archive has committed.
  redis.call('HSET', META, 'copy_started', int(version))
end
local fields = {}
if has_parts then
  local keys, changes = keys_by_part(), redis.call('HKEYS', JOURNAL)
  for _, change in ipairs(changes) do
    redis.call('HSET', JOURNAL, change, int(version))
    whole = whole or change == '*\n'
  end
  local types = {}
  for _, part in ipairs({ MIRRORED_PARTS }) do
    types[part] = keys[part] and redis.call('TYPE', keys[part]).ok
  end

  for part, kind in pairs(whole and types or {}) do
    local all = kind == 'hash' and redis.call('HGETALL', keys[part]) or kind == 'string' and { '', redis.call('GET', keys[part]) }
      or kind == 'zset' and redis.call('ZRANGE', keys[part], 0, -1, 'WITHSCORES') or {}
    for i = 1, #all, 2 do
      fields[#fields + 1] = { part, all[i], all[i + 1] }
    end
  end
  for _, change in ipairs(whole and {} or changes) do
    local part, field = string.match(change, '^([^\n]*)\n(.*)$')
    local value = types[part] == 'hash' and redis.call('HGET', keys[part], field)
      or types[part] == 'zset' and redis.call('ZSCORE', keys[part], field)
    fields[#fields + 1] = { part, field, value or nil }
  end
end
return { 'ok', s.epoch, after, entries, whole and 1 or 0, s.tag, version, fields }
