-- Reports whether, for a time, nobody has written a stream, renewed a route to it, or been connected as its user. A route's
-- TTL shows when it was renewed.
local function idle_for(time, route_ttl, sessions)
  local used, seen = unpack(redis.call('HMGET', META, 'used', 'seen'))
  local last = math.max(tonumber(used or now), tonumber(seen or 0))
  local routes = redis.call('HGETALL', ROUTES)
  for i = 2, #routes, 2 do
    last = math.max(last, routes[i] - route_ttl)
  end
  local records = now - last >= time and redis.call('HGETALL', sessions) or {}
  for i = 2, #records, 2 do
    local expires = string.match(records[i], '^(%d+) %d+ 00? ') -- as in session/lua/lib/session.lua
    if expires and tonumber(expires) > now then
      return false
    end
  end
  return now - last >= time
end
