-- Takes, keeps or ends the turn at a user's erasure, and stores its progress. Whoever has lost the turn can change nothing.
--
-- KEYS[1] erasure, a hash: holder, until when that holds, and progress
-- ARGV: holder, and either nothing more to take the turn, or the progress ('' at the end) and for how long to keep the turn
-- Reply: {'ok', progress}, or {'taken'} if someone else has the turn
-- Repeated: harmless, but for the end, after which the turn is lost.

local holder, expires, progress = unpack(redis.call('HMGET', KEYS[1], 'holder', 'until', 'progress'))
if holder ~= ARGV[2] and (ARGV[3] or tonumber(expires or '0') > now) then
  return { 'taken' }
elseif ARGV[3] == '' then
  redis.call('DEL', KEYS[1])
  return { 'ok', '' }
end
even_if_full()
progress = ARGV[3] or progress or ''
redis.call('HSET', KEYS[1], 'holder', ARGV[2], 'until', int(now + (ARGV[4] or TURN_TTL)), 'progress', progress)
redis.call('PEXPIRE', KEYS[1], 'ERASURE_TTL')
return { 'ok', progress }
