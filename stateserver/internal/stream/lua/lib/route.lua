-- Adds or renews a gateway's route. Only a new route makes the hash grow, so that is when expired ones are removed.
local function route(gateway)
  if redis.call('HSET', ROUTES, gateway, int(now + RENEW_TTL)) == 1 then
    local routes = redis.call('HGETALL', ROUTES)
    for i = 1, #routes, 2 do
      if tonumber(routes[i + 1]) <= now then
        redis.call('HDEL', ROUTES, routes[i])
      end
    end
  end
  redis.call('PEXPIRE', ROUTES, RENEW_TTL)
end
