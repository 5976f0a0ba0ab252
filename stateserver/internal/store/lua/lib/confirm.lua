-- Ends the scripts whose writes replicas must confirm. run is the script itself.
--
-- WAIT covers the master's writes up to the last one on its own connection. A
-- repeat writes nothing, though no replica may have the first attempt yet. So
-- this always writes, in a way that leaves no trace and passes a full Redis.

local reply = run()
if redis.call('TYPE', KEYS[1]).ok == 'zset' then
  redis.call('ZREM', KEYS[1], '\n')
  redis.call('ZADD', KEYS[1], '0', '\n')
  redis.call('ZREM', KEYS[1], '\n')
else
  even_if_full()
  redis.call('HSET', KEYS[1], '\n', '')
  redis.call('HDEL', KEYS[1], '\n')
end
return reply
