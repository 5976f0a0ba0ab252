-- Lets members of a group read from its first entry, by moving their joining there.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: users...
-- Reply: {'ok'} or {'no member'}
-- Repeated: harmless.

local versions = {}
for i = 2, #ARGV do
  local joined, removed, version = range_of(RANGES, ARGV[i])
  if not joined or removed > 0 then
    return { 'no member' }
  end
  versions[i] = version
end
for i = 2, #ARGV do
  redis.call('HSET', RANGES, ARGV[i], '1 0 ' .. int(versions[i]))
  journal('ranges', ARGV[i])
end
return { 'ok' }
