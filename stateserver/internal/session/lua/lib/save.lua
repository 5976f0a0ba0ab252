-- Writes a session or a tombstone, which expires after ttl.
local function save(r, ttl)
  redis.call('HSET', SESSIONS, r.id,
    string.format('%d %d %d ', now + ttl, r.login_at, r.closed) .. r.gateway .. '\n' .. r.device)
  redis.call('PEXPIRE', SESSIONS, RENEW_TTL)
end
