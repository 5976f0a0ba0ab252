-- Records a login, or renews a session. A session that is missing is admitted again by the rules for a login, as of
-- the time when it first logged in. A login that an application's code may still refuse takes two steps: 'try' records
-- the session and evicts no other, and 'confirm' does the rest.
--
-- KEYS as in lib/session.lua
-- ARGV: 'renew', 'login', 'try' or 'confirm', connection ID, gateway, device, login_at, '1' in lease mode, and then
--   optionally '1' if the gateways' leases have been checked, and the connections that none covers...
-- Reply: {'ok', evictions, the gateways to tell of a new session}, {'closed', close code}, {'banned', until}, {'late'} if
--   the login would replace a later one, or {'check', {gateway, connection ID, leased_at}...} if it matters which of those
--   a lease covers
-- Repeated: 'ok' with no further effect.

-- The usual case is a login in lease mode by a user who has no kick, no watcher, and at most the tombstones of two
-- connections that have closed. A full Redis refuses its write, hence pcall.
if ARGV[2] == 'login' and ARGV[7] == '1' and redis.call('EXISTS', KICKS, WATCHERS) == 0 then
  local fields = redis.call('HGETALL', SESSIONS)
  local alone = #fields <= 4
  for i = 1, #fields, 2 do
    alone = alone and fields[i] ~= ARGV[3] and string.match(fields[i + 1], '^%d+ 0 1000 ')
  end
  local record = string.format('%d ', now + LONG_TTL) .. ARGV[6] .. ' 00 ' .. ARGV[4] .. '\n' .. ARGV[5]
  if alone and redis.pcall('HSET', SESSIONS, ARGV[3], record) == 1 then
    redis.call('PEXPIRE', SESSIONS, 'LONG_TTL')
    note_seen()
    return { 'ok' }
  end
end
