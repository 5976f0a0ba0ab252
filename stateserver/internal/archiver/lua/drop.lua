-- Takes a slot out of Redis, if the archive has all of it. Its routes stay, so that its followers go on when it is restored.
--
-- KEYS as in lib/slot.lua; KEYS[5] sessions, which stays too, and then the parts to delete
-- ARGV: the epoch, seq and tag of the head that it must still have, and to evict it: the number of the copy after which
--   nothing may have changed, for how long it must have been idle, and its routes' TTL
-- Reply: {1 if it has been dropped}
-- Repeated: 0.

local s, version = load_slot(), tonumber(ARGV[5])
if not s or s.epoch ~= ARGV[2] or s.head ~= tonumber(ARGV[3]) or s.tag ~= ARGV[4] then
  return { 0 }
elseif version and not (s.done == version and s.started == version and redis.call('EXISTS', JOURNAL) == 0
  and idle_for(tonumber(ARGV[6]), tonumber(ARGV[7]), KEYS[5])) then
  return { 0 }
end
redis.call('UNLINK', META, LOG, JOURNAL, unpack(KEYS, 6))
return { 1 }
