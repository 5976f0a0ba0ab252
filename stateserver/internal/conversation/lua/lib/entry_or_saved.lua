-- Returns the entry at a seq, from the log, the saved ones or those that wait for the archive, or nil.
local function entry_or_saved(s, seq)
  if seq > s.floor then
    return seq <= s.head and entry_at(s, seq) or nil
  end
  local entry = saved_at(seq)
  return entry and not expired(entry) and entry or BACKED and redis.call('HGET', KEYS[11], int(seq)) or nil
end
