-- Takes one step in deleting a group. The first step ends the stream. The sets of members and former members remain
-- as the list of users whose index is still to be corrected, so whoever repeats a deletion completes it. Former
-- members are on that list because their removal may have been cut short.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua
-- KEYS[4] ranges, KEYS[5] members, KEYS[6] former members, and then the slot's other keys
-- ARGV: the version from the step before or 0, the users whose index has been corrected since...
-- Reply: {version, gateways, the next users}; the deletion is over if there are none
-- Repeated: the same users again.

local MEMBERS, FORMER, version = KEYS[5], KEYS[6], ARGV[2]

even_if_full()
if version == '0' and load_stream() then
  version = int(math.max(tonumber(redis.call('HGET', META, 'version') or '0') + 1, now))
  end_epoch(KEYS[4], unpack(KEYS, 7))
  redis.call('HSET', META, 'version', version, 'deleting', version)
end

local deleting = redis.call('HGET', META, 'deleting')
if not deleting or (version ~= '0' and version ~= deleting) then
  return { 0, {}, {} }
end
for i = 3, #ARGV do
  redis.call('ZREM', MEMBERS, ARGV[i])
  redis.call('ZREM', FORMER, ARGV[i])
end
local users = redis.call('ZRANGE', MEMBERS, 0, 499)
if #users == 0 then
  users = redis.call('ZRANGE', FORMER, 0, 499)
end
if #users == 0 then
  -- The version is kept for a while, so that a new group of the same name starts above it.
  redis.call('HDEL', META, 'deleting')
  -- An archive that has been turned off must still find it when it is turned on again.
  redis.call('PEXPIRE', META, not BACKED and redis.call('HEXISTS', META, 'copy_done') == 1 and META_TTL or TOMBSTONE_TTL)
  journal('*', '')
end
return { tonumber(deleting), followers(), users }
