-- Ends admit.lua, for all but its usual case. It is a file of its own so that its libraries can come after the usual
-- return.

local step, checked = ARGV[2], ARGV[8] == '1'
local login, ttl = step ~= 'renew', ARGV[7] == '1' and LONG_TTL or RENEW_TTL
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
    save(own, ttl)
    note_seen()
    return login and { 'ok', evictions(load_sessions()), watchers() } or { 'ok' }
  end
end

local kicks = redis.call('HMGET', KICKS, '', own.device, '\n')
for i = 1, 3 do
  local kicked_at, banned_until = parse_kick(kicks[i])
  if login and banned_until > now then
    return { 'banned', banned_until }
  elseif not login and (kicked_at >= own.login_at or banned_until > now) then
    return { 'closed', KICKED }
  end
end

local dead = {}
for i = 9, #ARGV do
  dead[ARGV[i]] = true
end
local records, replaced, others = load_sessions(), {}, {}
for _, r in ipairs(records) do
  if r.closed == 0 and r.id ~= own.id then
    if own.device ~= '' and r.device == own.device then
      replaced[#replaced + 1] = r
    elseif dead[r.id] then
      -- No lease covers it. It gets no tombstone, so that a renewal admits it again if the gateway comes back.
      redis.call('HDEL', SESSIONS, r.id)
    else
      others[#others + 1] = r
    end
  end
end

local excess = #others + 1 - MAX_DEVICES
if excess > 0 and MAX_DEVICES > 1 and not checked then
  local sessions = {}
  for i, r in ipairs(others) do
    sessions[i] = { r.gateway, r.id, r.leased_at }
  end
  return { 'check', sessions }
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
save(own, ttl)
if step == 'try' then
  return { 'ok', evictions(records) }
end
note_seen()
return { 'ok', evictions(records), watchers() }
