-- Queues a notice for the offline hook, once.
--
-- KEYS[1] queue, a sorted set by the time at which each notice is due
-- KEYS[2] notices lately queued, a sorted set by time
-- ARGV: notice, its delay, what tells it from others, the queue's TTL or 0
-- Reply: {}
-- Repeated: no effect, for at least DEDUPE_PERIOD.

-- This write also lets the others through if Redis is full.
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', int(now - DEDUPE_PERIOD))
if redis.call('ZADD', KEYS[2], 'NX', ARGV[1], ARGV[4]) == 1 then
  redis.call('PEXPIRE', KEYS[2], int(DEDUPE_PERIOD))
  redis.call('ZADD', KEYS[1], int(now + ARGV[3]), ARGV[2])
  if ARGV[5] ~= '0' then
    redis.call('PEXPIRE', KEYS[1], ARGV[5])
  end
end
return {}
