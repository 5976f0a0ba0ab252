-- Returns the entry at a seq, from the log or from the saved ones, or nil.
local function entry_or_saved(s, seq)
  if seq > s.floor then
    return seq <= s.head and entry_at(s, seq) or nil
  end
  local entry = saved_at(seq)
  return entry and not expired(entry) and entry or nil
end
