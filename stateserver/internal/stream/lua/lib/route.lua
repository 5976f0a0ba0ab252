-- Adds or renews a gateway's route, which lasts for ttl, given as text. Only a new route makes the hash grow, so that is
-- when expired ones are removed. It works even if Redis is full, since its first write takes no memory.
local function route(gateway, ttl)
  local existed = redis.call('PEXPIRE', ROUTES, ttl) == 1
  local added = redis.call('HSET', ROUTES, gateway, string.format('%d', now + ttl)) == 1
  if not existed then
    redis.call('PEXPIRE', ROUTES, ttl)
  elseif added then
    local routes = redis.call('HGETALL', ROUTES)
    for i = 1, #routes, 2 do
      if tonumber(routes[i + 1]) <= now then
        redis.call('HDEL', ROUTES, routes[i])
      end
    end
  end
end
