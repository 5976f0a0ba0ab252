-- followers lists the gateways whose routes have not expired. Every append needs it, so it is built in the table that
-- Redis returns and without a function.
local followers = redis.call('HGETALL', ROUTES)
local following = 0
for i = 1, #followers, 2 do
  local gateway, expires = followers[i], followers[i + 1]
  followers[i], followers[i + 1] = nil, nil
  if expires - now > 0 then
    following = following + 1
    followers[following] = gateway
  end
end
