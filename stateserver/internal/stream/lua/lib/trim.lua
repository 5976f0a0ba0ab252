-- Drops the entries that are too old, unless they wait to be archived. It sets s.floor to the seq just before the oldest that is left.
local function trim_expired(s)
  local oldest, freed = redis.call('LINDEX', LOG, 0), 0
  while oldest and expired(oldest) and not (s.archived and redis.call('LLEN', LOG) <= s.head - s.archived) do
    redis.call('LPOP', LOG)
    freed = freed + #oldest
    oldest = redis.call('LINDEX', LOG, 0)
  end
  if freed > 0 then
    s.bytes = s.bytes - freed
    redis.call('HSET', META, 'bytes', int(s.bytes))
  end
  s.floor = s.head - (oldest and redis.call('LLEN', LOG) or 0)
end
