-- Heads the scripts that work on a user's sessions.
--
-- KEYS[1] sessions, a hash from connection ID to
--   "lapses login_at closed gateway\ndevice". closed is 0, or for a tombstone
--   the close code.
-- KEYS[2] kicks, a hash from device ID ('' for all) to "kicked_at banned_until"

local SESSIONS, KICKS = KEYS[1], KEYS[2]
local RELEASED, KICKED, REPLACED = 1000, 4003, 4004

local function parse(id, text)
  local lapses, login_at, closed, gateway, device = string.match(text, '^(%d+) (%d+) (%d+) ([^\n]*)\n(.*)$')
  return {
    id = id, lapses = tonumber(lapses), login_at = tonumber(login_at),
    closed = tonumber(closed), gateway = gateway, device = device,
  }
end

local function save(r, ttl)
  redis.call('HSET', SESSIONS, r.id,
    string.format('%d %d %d ', now + ttl, r.login_at, r.closed) .. r.gateway .. '\n' .. r.device)
  redis.call('PEXPIRE', SESSIONS, RENEW_TTL)
end

local function close(r, code)
  r.closed = code
  save(r, RENEW_TTL)
end

-- Returns the sessions and tombstones, oldest login first, and deletes the lapsed.
local function load_sessions()
  local fields, records = redis.call('HGETALL', SESSIONS), {}
  for i = 1, #fields, 2 do
    local r = parse(fields[i], fields[i + 1])
    if r.lapses > now then
      records[#records + 1] = r
    else
      redis.call('HDEL', SESSIONS, r.id)
    end
  end
  table.sort(records, function(a, b) return a.login_at < b.login_at end)
  return records
end

-- Lists connection ID, gateway and close code of the tombstones that their
-- gateways have not released yet. A repeated script so repeats its pushes.
local function evictions(records)
  local list = {}
  for _, r in ipairs(records) do
    if r.closed > RELEASED then
      list[#list + 1] = { r.id, r.gateway, r.closed }
    end
  end
  return list
end

local function parse_kick(text)
  local kicked_at, banned_until = string.match(text or '0 0', '^(%d+) (%d+)$')
  return tonumber(kicked_at), tonumber(banned_until)
end
