-- Reads entries backwards. It checks no rights, so that readers can share its reply.
--
-- KEYS[1..3] as in lib/stream.lua
-- ARGV: the epoch, seq and tag of a position that the stream must still have, the seq of the first entry wanted, which
--   is not after that position, the seq to stay above, limit, budget, overhead, '1' if even the first entry must fit
-- Reply: {'ok', 1 if there are older ones, entries newest first} or {'broken'}
-- Repeated: harmless.

local epoch, seq, tag, newest, floor, limit, budget, overhead, strict = unpack(ARGV, 2)
newest = tonumber(newest)

local s = load_stream()
if not s then
  return { 'broken' }
end
even_if_full()
trim_expired(s)
local reason = discontinuity(s, epoch, tonumber(seq), tag)
if reason and reason ~= 'TRIMMED' then
  return { 'broken' }
end

local left = newest - math.max(tonumber(floor), s.floor)
local entries, cost = page(s, newest, -1, math.min(left, tonumber(limit)), tonumber(budget), tonumber(overhead))
if strict == '1' and cost > tonumber(budget) then
  entries = {}
end
return { 'ok', left > #entries and 1 or 0, entries }
