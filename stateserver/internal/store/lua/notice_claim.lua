-- Hands out notices that are due. They stay queued, and come due again unless
-- they are settled in time.
--
-- KEYS[1] queue
-- ARGV: the most wanted, for how long
-- Reply: {notices}
-- Repeated: hands out others, and the first come due again.

local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])
for _, notice in ipairs(due) do
  redis.call('ZREM', KEYS[1], notice) -- which lets ZADD through if Redis is full
  redis.call('ZADD', KEYS[1], int(now + tonumber(ARGV[3])), notice)
end
return { due }
