-- Returns an entry as it is read: one that refers to another, as an amendment does to its message, is followed by that
-- entry as it stands now. s.floor must be set, and s.unfilled turns this off.
--
-- A large entry is left out, or many reactions to one would make a replay far larger than the log.
local function filled(s, entry)
  local seq = string.byte(entry, 15) == 116 and tonumber(string.match(entry, '^%d+ (%d+)', 16)) -- 116 is 't'
  if not seq or seq <= s.floor or s.unfilled then
    return entry
  end
  s.referred = s.referred or {}
  if not s.referred[seq] then
    local referred = redis.call('LINDEX', LOG, int(seq - s.head - 1))
    s.referred[seq] = #referred <= MAX_REFERRED and referred or ''
  end
  return entry .. s.referred[seq]
end
