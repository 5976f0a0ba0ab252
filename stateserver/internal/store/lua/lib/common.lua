-- Heads every script. script.go fills in the settings, which are named in
-- capitals, and leaves out the functions that a script does not call.
--
-- ARGV[1] of every script is the caller's clock, and the headers of the scripts
-- leave it out. Times are Unix ms and durations are ms.

local now = tonumber(ARGV[1])

-- Redis may write a large number with an exponent, and then not read it back.
local function int(n)
  return string.format('%d', n)
end

-- A full Redis refuses a script's first write if that needs memory, and never a
-- later one. So a write that does nothing lets the rest of the script through.
-- KEYS[1] must be a hash. No field that we store has this name.
local function even_if_full()
  redis.call('HDEL', KEYS[1], '\n')
end
