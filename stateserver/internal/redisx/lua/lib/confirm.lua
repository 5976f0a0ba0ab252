-- Ends a script whose writes the replicas must confirm. The function run is the script itself.
--
-- WAIT covers the master's writes only up to the last one on its own connection. A repeated script writes nothing,
-- though no replica may have the first attempt yet. So this adds and removes a member, which leaves no trace. The
-- removal before that lets it pass a full Redis.
local reply = run()
if redis.call('TYPE', KEYS[1]).ok == 'zset' then
  redis.call('ZREM', KEYS[1], '\n')
  redis.call('ZADD', KEYS[1], '0', '\n')
  redis.call('ZREM', KEYS[1], '\n')
else
  redis.call('HDEL', KEYS[1], '\n')
  redis.call('HSET', KEYS[1], '\n', '')
  redis.call('HDEL', KEYS[1], '\n')
end
return reply
