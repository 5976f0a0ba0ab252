-- Reads entries backwards or forwards. It checks no rights, so that readers can share its reply.
--
-- KEYS[1..3] as in lib/stream.lua
-- ARGV: the epoch, seq and tag of a position that the stream must still have, the seq of the newest entry wanted, which
--   is not after that position, the seq to stay above, limit, budget, overhead, '1' if even the first entry must fit,
--   '1' to start at the oldest
-- Reply: {'ok', 1 if there are more, entries, the seq of the first} or {'broken'}
-- Repeated: harmless.

local epoch, seq, tag, newest, floor, limit, budget, overhead, strict, forwards = unpack(ARGV, 2)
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
local first, step = newest, -1
if forwards == '1' then
  first, step = newest - left + 1, 1
end
local entries, cost = page(s, first, step, math.min(left, tonumber(limit)), tonumber(budget), tonumber(overhead))
if strict == '1' and cost > tonumber(budget) then
  entries = {}
end
return { 'ok', left > #entries and 1 or 0, entries, first }
