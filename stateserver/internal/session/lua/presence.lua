-- Reads whether a user is connected, and may record that a gateway watches them.
--
-- KEYS as in lib/session.lua
-- ARGV: gateway or '', the field of meta that would block the one who asks, or ''
-- Reply: {sessions as in list.lua, 1 if a connection has just closed, when the user was last seen or 0, the gateways that
--   watch}, or {{}, 0, 0, {}, 1} if the one who asks is blocked
-- Repeated: harmless.

local seen, blocked = unpack(redis.call('HMGET', META, 'seen', ARGV[3]))
if blocked then
  return { {}, 0, 0, {}, 1 }
end
if ARGV[2] ~= '' then
  redis.call('ZREMRANGEBYSCORE', WATCHERS, '-inf', ARGV[1]) -- This also lets the next write through if Redis is full.
  redis.call('ZADD', WATCHERS, string.format('%d', now + RENEW_TTL), ARGV[2])
  redis.call('PEXPIRE', WATCHERS, 'RENEW_TTL')
end

local list, closing = {}, 0
for _, r in ipairs(load_sessions()) do
  if r.closed == 0 then
    list[#list + 1] = { r.gateway, r.device, r.leased_at }
  elseif r.closed == RELEASED then
    closing = 1
  end
end
return { list, closing, tonumber(seen or '0'), watchers() }
