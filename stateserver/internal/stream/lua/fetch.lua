-- Registers the gateway's route and reads the page after a cursor.
--
-- KEYS[1..3] as in lib/stream.lua
-- ARGV: '1' for a small reply only, gateway, the route's TTL, the cursor's epoch, seq and tag, '1' for latest only,
--   budget, overhead
-- Reply: {'ok', the seq before the entries, head, entries}, {'large', about how many bytes}, {'broken'}, or if the
--   page is in the archive {'archived', the seq before it, head, the seq before the log}
-- Repeated: harmless.

local small, gateway, ttl, epoch, seq, tag, latest, budget, overhead = unpack(ARGV, 2)
small, seq, budget, overhead = small == '1', tonumber(seq), tonumber(budget), tonumber(overhead)

local s = load_stream()
if not s or s.epoch ~= epoch or seq > s.head then
  return { 'broken' }
end
s.floor = s.head - redis.call('LLEN', LOG)

local after = latest == '1' and math.max(seq, s.head - 1) or seq
if after < replay_floor(s) then
  return { 'broken' }
elseif after < s.floor then
  route(gateway, ttl)
  return { 'archived', after, s.head, s.floor }
end
local entries = page_after(s, after, s.head, budget, overhead, small and SMALL_REPLY)
if not entries then
  return { 'large', budget }
end

-- The cursor's age and tag are checked after the page is read, since both checks need only its first entry. That way a
-- replay reads each entry once.
local stale = not s.archived and entries[1] and expired(entries[1])
if stale or discontinuity(s, epoch, seq, tag) == 'DIVERGED' then
  return { 'broken' }
end
route(gateway, ttl)
return { 'ok', after, s.head, entries }
