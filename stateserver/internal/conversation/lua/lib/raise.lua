-- Raises a member's record to at least the given one.
local function raise_member(user, record)
  local read, start, count = string.match(record, '^(%d+) (%d+) (%d+)$')
  local old_read, old_start, old_count = string.match(redis.call('HGET', MARKS, user) or '0 0 0', '^(%d+) (%d+) (%d+)$')
  if tonumber(old_start) >= tonumber(start) then
    start, count = old_start, old_count
  end
  redis.call('HSET', MARKS, user, int(math.max(tonumber(read), tonumber(old_read))) .. ' ' .. start .. ' ' .. count)
  journal('marks', user)
end
