-- Lists the gateways that watch the user's presence.
local function watchers()
  return redis.call('ZRANGEBYSCORE', WATCHERS, '(' .. ARGV[1], '+inf')
end
