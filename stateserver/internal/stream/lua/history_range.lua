-- Finds which entries of a stream a user may read.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] ranges, only for a group
-- ARGV: epoch for a new stream or '' to create none, the user whose range applies or '', overhead
-- Reply: {'ok', epoch, head, tag, seq of the user's removal or 0, the seq before the oldest entry that they may read,
--   about what an entry costs, the seq before the log}, {'no group'} or {'no member'}. The epoch is '' if the stream does not exist.
-- Repeated: harmless.

local RANGES, new_epoch, user, overhead = KEYS[4], ARGV[2], ARGV[3], tonumber(ARGV[4])

local s = load_stream()
if RANGES and not s then
  return { 'no group' }
elseif not s and new_epoch == '' then
  return { 'ok', '', 0, NO_TAG, 0, 0, 0 }
end
even_if_full()
if new_epoch ~= '' then
  s = s or create_stream(new_epoch)
  prolong(s)
end
trim_expired(s)

local floor, removed = history_floor(s), 0
if RANGES and user ~= '' then
  local joined
  joined, removed = range_of(RANGES, user)
  if not joined or (removed > 0 and removed <= floor) then
    return { 'no member' }
  end
  floor = math.max(floor, joined - 1)
end
return { 'ok', s.epoch, s.head, s.tag, removed, floor, estimate(s, math.min(1, s.head - s.floor), overhead), s.floor }
