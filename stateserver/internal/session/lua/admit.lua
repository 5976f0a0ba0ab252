-- Records a login, or renews a session. A session that is missing is admitted again by the rules for a login, as of
-- the time when it first logged in. A login that an application's code may still refuse takes two steps: 'try' records
-- the session and evicts no other, and 'confirm' does the rest.
--
-- KEYS as in lib/session.lua
-- ARGV: 'renew', 'login', 'try' or 'confirm', connection ID, gateway, device, login_at, '1' if the gateways' leases
--   have been checked, the gateways without a lease...
-- Reply: {'ok', evictions}, {'closed', close code}, {'banned', until}, {'late'} if the login would replace a later
--   one, or {'check', gateways} if it matters which of them hold a lease
-- Repeated: 'ok' with no further effect.

local step, checked = ARGV[2], ARGV[7] == '1'
local login = step ~= 'renew'
local own = { id = ARGV[3], gateway = ARGV[4], device = ARGV[5], login_at = tonumber(ARGV[6]), closed = 0 }

even_if_full()
local stored = redis.call('HGET', SESSIONS, own.id)
stored = stored and parse(own.id, stored)
if stored and stored.expires > now then
  if stored.closed > 0 then
    return { 'closed', stored.closed }
  end
  -- Only the same device is simply renewed. A second login on the connection may name one that is banned.
  if stored.device == own.device and step ~= 'confirm' then
    save(own, RENEW_TTL)
    return { 'ok', login and evictions(load_sessions()) or {} }
  end
end

local kicks = redis.call('HMGET', KICKS, '', own.device)
for i = 1, 2 do
  local kicked_at, banned_until = parse_kick(kicks[i])
  if login and banned_until > now then
    return { 'banned', banned_until }
  elseif not login and (kicked_at >= own.login_at or banned_until > now) then
    return { 'closed', KICKED }
  end
end

local dead = {}
for i = 8, #ARGV do
  dead[ARGV[i]] = true
end
local records, replaced, others = load_sessions(), {}, {}
for _, r in ipairs(records) do
  if r.closed == 0 and r.id ~= own.id then
    if own.device ~= '' and r.device == own.device then
      replaced[#replaced + 1] = r
    elseif dead[r.gateway] then
      -- Its gateway has no lease. It gets no tombstone, so that a renewal admits it again if the gateway comes back.
      redis.call('HDEL', SESSIONS, r.id)
    else
      others[#others + 1] = r
    end
  end
end

local excess = #others + 1 - MAX_DEVICES
if excess > 0 and MAX_DEVICES > 1 and not checked then
  local gateways = {}
  for i, r in ipairs(others) do
    gateways[i] = r.gateway
  end
  return { 'check', gateways }
end
for i = 1, excess do
  replaced[#replaced + 1] = others[i]
end

for _, r in ipairs(replaced) do
  if r.login_at > own.login_at then
    if not login then
      return { 'closed', REPLACED }
    elseif r.login_at - own.login_at < CLOCK_SKEW then
      return { 'late' }
    end
  end
end
if step ~= 'try' then
  for _, r in ipairs(replaced) do
    evict(r, REPLACED)
  end
end
save(own, RENEW_TTL)
return { 'ok', evictions(records) }
