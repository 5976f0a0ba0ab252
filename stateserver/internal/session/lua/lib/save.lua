-- Writes a session or a tombstone, which expires after ttl. The key lasts as long as any of its records.
local function save(r, ttl)
  local long = ttl == LONG_TTL
  redis.call('HSET', SESSIONS, r.id,
    string.format(long and '%d %d 00 ' or '%d %d %d ', now + ttl, r.login_at, r.closed) .. r.gateway .. '\n' .. r.device)
  local left = long and 0 or redis.pcall('PTTL', SESSIONS)
  if type(left) ~= 'number' then -- The first release's access rules lack PTTL. Each record also has its own expiry.
    redis.call('PEXPIRE', SESSIONS, LONG_TTL)
  elseif left < RENEW_TTL then
    redis.call('PEXPIRE', SESSIONS, string.format('%d', math.max(ttl, RENEW_TTL)))
  end
end
