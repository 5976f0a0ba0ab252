-- Reads a master's marker, and may replace it. rewind.go describes it.
--
-- KEYS[1] marker, a string
-- ARGV: optionally the marker as it was read, and a new one
-- Reply: {the marker as it was, or ''}
-- Repeated: changes nothing.

local marker = redis.call('GET', KEYS[1]) or ''
if marker == ARGV[2] then
  redis.call('DEL', KEYS[1]) -- This lets the next write through if Redis is full.
  redis.call('SET', KEYS[1], ARGV[3])
end
return { marker }
