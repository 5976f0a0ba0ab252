-- Returns the tag at a seq from floor to head. That entry may be trimmed, so this reads the next one's previous tag.
local function tag_at(s, seq)
  return seq == s.head and s.tag or string.sub(entry_at(s, seq + 1), 5, 8)
end
