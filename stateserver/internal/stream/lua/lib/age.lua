local function stored_at(entry)
  local a, b, c, d, e, f = string.byte(entry, 9, 14)
  return ((((a * 256 + b) * 256 + c) * 256 + d) * 256 + e) * 256 + f
end

local function expired(entry)
  return stored_at(entry) < now - MAX_AGE
end
