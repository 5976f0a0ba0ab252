-- Finds the gateways that should get an ephemeral message.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] ranges, only for a group
-- ARGV: the sender, as in append.lua
-- Reply: {'ok', epoch, seq of the last membership change, gateways}, {'no group'}, {'no member'} or {'blocked'}
-- Repeated: harmless, as it writes nothing.

local RANGES, sender = KEYS[4], ARGV[2]

local m = redis.call('HMGET', META, 'epoch', 'changed', RANGES and '' or sender)
local refusal = m[3] and 'blocked' or RANGES and sender_refusal(RANGES, m[1], sender)
if refusal then
  return { refusal }
end
return { 'ok', m[1] or '', tonumber(m[2] or '0'), followers() }
