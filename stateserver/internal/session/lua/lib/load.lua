-- Reads a record. leased_at is when it was written, if that was in lease mode, and otherwise 0.
local function parse(id, text)
  local expires, login_at, closed, gateway, device = string.match(text, '^(%d+) (%d+) (%d+) ([^\n]*)\n(.*)$')
  return {
    id = id, expires = tonumber(expires), login_at = tonumber(login_at),
    closed = tonumber(closed), gateway = gateway, device = device,
    leased_at = closed == '00' and expires - LONG_TTL or 0,
  }
end

-- Returns the sessions and tombstones, oldest login first, and deletes those that have expired.
local function load_sessions()
  local fields, records = redis.call('HGETALL', SESSIONS), {}
  for i = 1, #fields, 2 do
    local r = parse(fields[i], fields[i + 1])
    if r.expires > now then
      records[#records + 1] = r
    else
      redis.call('HDEL', SESSIONS, r.id)
    end
  end
  table.sort(records, function(a, b)
    return a.login_at < b.login_at
  end)
  return records
end
