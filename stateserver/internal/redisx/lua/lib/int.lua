-- Formats a whole number for Redis, which may otherwise write a large one with an exponent and not read it back.
local function int(n)
  return string.format('%d', n)
end
