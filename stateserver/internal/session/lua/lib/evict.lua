-- Replaces a session with a tombstone that has a close code.
local function evict(r, code)
  r.closed = code
  save(r, RENEW_TTL)
end

-- Lists the connection ID, gateway and close code of each evicted session that its gateway has not released yet.
-- Those evicted earlier are included, so that a repeated script leads to the same pushes.
local function evictions(records)
  local list = {}
  for _, r in ipairs(records) do
    if r.closed > RELEASED then
      list[#list + 1] = { r.id, r.gateway, r.closed }
    end
  end
  return list
end
