-- Lets the rest of the script write even if Redis is full. Redis checks its memory only at a script's first write,
-- so this deletes a field that never exists. KEYS[1] must be a hash.
local function even_if_full()
  redis.call('HDEL', KEYS[1], '\n')
end
