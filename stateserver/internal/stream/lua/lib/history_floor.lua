-- Returns the seq before the oldest entry of the log and the archive together. s.floor must be set.
local function history_floor(s)
  local lowest = s.archived and s.floor > 0 and redis.call('HGET', META, 'archive_floor')
  return lowest and math.min(s.floor, tonumber(lowest)) or s.floor
end
