-- Returns the keys by the names of their parts.
local function keys_by_part()
  local keys = {}
  for _, key in ipairs(KEYS) do
    keys[string.match(key, '}:(.*)$')] = key
  end
  return keys
end
