-- Returns the seq after which the log and the archive together have every entry. s.floor must be set.
local function replay_floor(s)
  local gap = s.archived and s.floor > 0 and s.archived >= s.floor and redis.call('HGET', META, 'archive_gap')
  return gap and math.min(s.floor, tonumber(gap)) or s.floor
end
