-- Reads the entries at some seqs, for as long as they fit a budget. It checks no rights.
--
-- KEYS as in lib/checkpoint.lua; KEYS[10] and KEYS[11] as in amend.lua
-- ARGV: the epoch, seq and tag of a position that the stream must still have, budget, overhead, the digest of an
--   amendment or '', seqs...
-- Reply: {'ok', entries with '' for one that is gone, 1 if that amendment has been made, and if the archive may have
--   those that are gone the number of its last copy} or {'broken'}
-- Repeated: harmless.

local room, overhead, digest = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]

even_if_full()
local s = load_if_it_holds(ARGV[2], ARGV[3], ARGV[4])
if not s then
  return { 'broken' }
end
local entries = {}
for i = 8, #ARGV do
  local entry = entry_or_saved(s, tonumber(ARGV[i])) or ''
  room = room - #entry - overhead
  if room < 0 then
    break
  end
  entries[#entries + 1] = entry
end
local made = digest ~= '' and redis.call('ZSCORE', KEYS[10], digest) and 1 or 0
return { 'ok', entries, made, history_floor(s) < s.floor and redis.call('HGET', META, 'copy_done') or '' }
