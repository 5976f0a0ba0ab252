-- Returns when a device was kicked and until when it is banned, both 0 if there is no record.
local function parse_kick(text)
  local kicked_at, banned_until = string.match(text or '0 0', '^(%d+) (%d+)$')
  return tonumber(kicked_at), tonumber(banned_until)
end
