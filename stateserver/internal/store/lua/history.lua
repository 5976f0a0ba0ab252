-- Reads entries backwards.
--
-- KEYS[4] ranges, only for a group
-- ARGV: epoch to mint or '', the user whose range applies or '', the seq to stay
--   below or 0, limit, budget, overhead
-- Reply: {'ok', epoch, head, tag, seq of the user's removal or 0, seq of the
--   first entry given, 1 if there are older ones, entries newest first},
--   {'no group'} or {'no member'}. The epoch is '' if the stream does not exist.
-- Repeated: harmless.

local RANGES, new_epoch, user = KEYS[4], ARGV[2], ARGV[3]
local before, limit = tonumber(ARGV[4]), tonumber(ARGV[5])
local budget, overhead = tonumber(ARGV[6]), tonumber(ARGV[7])

local s = load_stream()
if RANGES and not s then
  return { 'no group' }
elseif not s and new_epoch == '' then
  return { 'ok', '', 0, NO_TAG, 0, 0, 0, {} }
end
even_if_full()
if new_epoch ~= '' then
  s = s or mint(new_epoch)
  keep(s)
end
retire(s)

local floor, newest, removed = s.floor, s.head, 0
if RANGES and user ~= '' then
  local joined
  joined, removed = range_of(RANGES, user)
  if not joined or (removed > 0 and removed <= floor) then
    return { 'no member' }
  end
  floor = math.max(floor, joined - 1)
  newest = removed > 0 and removed or newest
end
if before > 0 then
  newest = math.min(newest, before - 1)
end

local entries, seq = {}, newest
while seq > floor and #entries < limit do
  local entry = redis.call('LINDEX', LOG, index(s, seq))
  budget = budget - #entry - overhead
  if budget < 0 and #entries > 0 then
    break
  end
  entries[#entries + 1] = entry
  seq = seq - 1
end
return { 'ok', s.epoch, s.head, s.tag, removed, newest, seq > floor and 1 or 0, entries }
