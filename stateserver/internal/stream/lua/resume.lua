-- Does what open.lua does, in half the time, for the usual return to an inbox or a group: the cursor holds, and is at or
-- near the head.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] a group's ranges, or a user's groups
-- ARGV: gateway, the cursor's epoch, seq and tag, the most entries, the most bytes of them, and for a group the user
-- Reply: {'ok', entries up to the head, an inbox's groups}, or {} if it takes open.lua
-- Repeated: harmless.

local seq, tag, user = ARGV[4] + 0, ARGV[5], ARGV[8]

local meta = redis.call('HMGET', META, 'epoch', 'head', 'tag', 'pinned')
local behind = meta[1] == ARGV[3] and meta[2] - seq
if not behind or behind < 0 or behind > ARGV[6] + 0 then
  return {}
end
if user then
  local joined = string.match(redis.call('HGET', KEYS[4], user) or '', '^(%d+) 0 ')
  if not joined or seq < joined - 1 then
    return {}
  end
end

local entries = {}
if behind > 0 then
  entries = redis.call('LRANGE', LOG, '-' .. behind, '-1')
  local room = ARGV[7] + 0
  for i = 1, #entries do
    room = room - #entries[i]
    if string.byte(entries[i], 15) == 116 and not string.find(entries[i], '^%d+ 0 ', 16) then
      return {} -- It must be filled in.
    end
  end
  if #entries < behind or room < 0 or string.sub(entries[1], 5, 8) ~= tag or expired(entries[1]) then
    return {}
  end
elseif meta[3] ~= tag then
  return {}
end

route(ARGV[2], LONG_TTL)
if user then
  return { 'ok', entries }
end
if not meta[4] then
  redis.call('PEXPIRE', META, META_TTL)
end
return { 'ok', entries, redis.call('HKEYS', KEYS[4]) }
