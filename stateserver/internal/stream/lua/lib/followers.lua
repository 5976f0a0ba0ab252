-- Lists the gateways whose routes have not expired.
local function followers()
  local routes, gateways = redis.call('HGETALL', ROUTES), {}
  for i = 1, #routes, 2 do
    if tonumber(routes[i + 1]) > now then
      gateways[#gateways + 1] = routes[i]
    end
  end
  return gateways
end
