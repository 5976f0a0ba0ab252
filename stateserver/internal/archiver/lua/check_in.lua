-- Records that an archiving StateServer is alive, and reads what they share. peers.go describes that.
--
-- KEYS[1] archivers, a hash from a StateServer's ID to a number that changes with each check-in
-- KEYS[2] sweeps, a hash
-- KEYS[3] servers, as in lease/lua/check_in.lua
-- ARGV: the ID, its number, how many StateServers have gone, their IDs, and then fields of sweeps with their values
-- Reply: {archivers, sweeps, servers}, each as its fields and values
-- Repeated: harmless.

local ARCHIVERS, SWEEPS, gone = KEYS[1], KEYS[2], tonumber(ARGV[4])

even_if_full()
redis.call('HSET', ARCHIVERS, ARGV[2], ARGV[3])
for i = 5, 4 + gone do
  redis.call('HDEL', ARCHIVERS, ARGV[i])
end
for i = 5 + gone, #ARGV, 2 do
  redis.call('HSET', SWEEPS, ARGV[i], ARGV[i + 1])
end
if redis.call('HEXISTS', ARCHIVERS, redis.call('HGET', SWEEPS, 'sweeper') or '') == 0 then
  redis.call('HSET', SWEEPS, 'sweeper', ARGV[2])
end
return { redis.call('HGETALL', ARCHIVERS), redis.call('HGETALL', SWEEPS), redis.call('HGETALL', KEYS[3]) }
