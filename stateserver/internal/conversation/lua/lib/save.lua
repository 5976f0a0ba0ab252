-- Replaces a saved entry with another, and keeps count of their size. Either may be nil.
local function replace_saved(seq, old, new)
  local bytes = redis.call('EXISTS', SAVED) == 1 and redis.call('HGET', META, 'saved') or 0
  if new then
    redis.call('ZADD', SAVED, int(seq), new)
  end
  if old then
    redis.call('ZREM', SAVED, old)
  end
  bytes = bytes + #(new or '') - #(old or '')
  redis.call('HSET', META, 'saved', int(bytes))
  return bytes
end
