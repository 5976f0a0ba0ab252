-- Removes records of owed_add.lua that are done, and hands out some that are due. Those come due again unless removed.
--
-- KEYS[1] owed
-- ARGV: the most wanted, the records that are done...
-- Reply: {records}
-- Repeated: hands out others.

for i = 3, #ARGV do
  redis.call('ZREM', KEYS[1], ARGV[i])
end
local due = ARGV[2] ~= '0' and redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2]) or {}
for _, record in ipairs(due) do
  redis.call('ZREM', KEYS[1], record)
  redis.call('ZADD', KEYS[1], int(now + OWED_DELAY), record)
end
return { due }
