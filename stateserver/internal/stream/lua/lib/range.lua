-- Reads a user's record in a group's ranges, a hash from user ID to "joined removed version". It returns the seq of
-- their latest joining, that of their removal since (0 for a member) and the version of the later; or nil.
local function range_of(ranges, user)
  local record = redis.call('HGET', ranges, user)
  if record then
    local joined, removed, version = string.match(record, '^(%d+) (%d+) (%d+)$')
    return tonumber(joined), tonumber(removed), tonumber(version)
  end
end
