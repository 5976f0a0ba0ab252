-- Returns the stream's meta as the table that other functions call s, or nil if the stream does not exist. s.archived
-- is false if the stream has no archive.
local function load_stream()
  local m = redis.call('HMGET', META, 'epoch', 'head', 'tag', 'bytes', 'pinned', 'safe', 'archived')
  return m[1] and {
    epoch = m[1], head = tonumber(m[2]), tag = m[3], bytes = tonumber(m[4]), pinned = m[5], safe = m[6] or 0,
    archived = BACKED and tonumber(m[7] or '0'),
  } or nil
end
