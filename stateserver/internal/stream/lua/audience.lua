-- Finds the gateways that should get an ephemeral message.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] ranges, only for a group
-- ARGV: the user who must be a member or ''
-- Reply: {'ok', epoch, seq of the last membership change, gateways}, {'no group'} or {'no member'}
-- Repeated: harmless, as it writes nothing.

local RANGES, member = KEYS[4], ARGV[2]

local m = redis.call('HMGET', META, 'epoch', 'changed')
local refusal = RANGES and sender_refusal(RANGES, m[1], member)
if refusal then
  return { refusal }
end
return { 'ok', m[1] or '', tonumber(m[2] or '0'), followers() }
