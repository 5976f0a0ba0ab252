-- Drops the saved entries that are too old, and the oldest while they take more room than the log may.
local function trim_saved()
  local oldest = redis.call('ZRANGE', SAVED, 0, 0)[1]
  local bytes = oldest and tonumber(redis.call('HGET', META, 'saved') or '0')
  while oldest and (expired(oldest) or bytes > MAX_BYTES) do
    bytes = replace_saved(0, oldest, nil)
    oldest = redis.call('ZRANGE', SAVED, 0, 0)[1]
  end
end
