-- Returns an entry as it is read: one that refers to another, as an amendment does to its message, is followed by that
-- entry as it stands now. s.floor must be set.
local function filled(s, entry)
  local seq = string.byte(entry, 15) == 116 and tonumber(string.match(entry, '^%d+ (%d+)', 16)) -- 116 is 't'
  if seq and seq > s.floor then
    return entry .. redis.call('LINDEX', LOG, int(seq - s.head - 1))
  end
  return entry
end
