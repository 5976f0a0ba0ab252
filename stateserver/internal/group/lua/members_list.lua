-- Reads a page of a group's members.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua; KEYS[4] ranges, KEYS[5] members
-- ARGV: the user to start after or '', limit, a seq or 0: leave out those who joined after it
-- Reply: {'ok', total, the user to start the next page after or '', users} or {'no group'}
-- Repeated: harmless, as it writes nothing.

local RANGES, MEMBERS = KEYS[4], KEYS[5]
local after, limit, seq = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])

if not load_stream() then
  return { 'no group' }
end
if seq >= tonumber(redis.call('HGET', META, 'changed') or '0') then
  seq = 0 -- Nobody has joined since, so no range needs reading.
end
local found = redis.call('ZRANGEBYLEX', MEMBERS, after == '' and '-' or '(' .. after, '+', 'LIMIT', 0, limit + 1)
local users = {}
for i = 1, math.min(limit, #found) do
  if seq == 0 or range_of(RANGES, found[i]) <= seq then
    users[#users + 1] = found[i]
  end
end
return { 'ok', redis.call('ZCARD', MEMBERS), #found > limit and found[limit] or '', users }
