-- Ends append.lua once in each dedupe period: it starts a new generation with the message's record, and does the upkeep
-- that can wait that long. It is a file of its own so that its libraries can come after the usual return.
-- It uses the locals CURRENT, OLDER, age, digest, tag, seq and stored of append.lua.

redis.call('UNLINK', OLDER)
if age < 2 * DEDUPE_PERIOD and redis.call('EXISTS', CURRENT) == 1 then
  redis.call('RENAME', CURRENT, OLDER)
else
  redis.call('UNLINK', CURRENT)
end
redis.call('HSET', CURRENT, digest, tag .. seq)
redis.call('PEXPIRE', CURRENT, int(2 * DEDUPE_PERIOD))
redis.call('HSET', META, 'turned', ARGV[1])
redis.call('PEXPIRE', LOG, LOG_TTL)
local s = load_stream()
prolong(s)
trim_expired(s)
return stored
