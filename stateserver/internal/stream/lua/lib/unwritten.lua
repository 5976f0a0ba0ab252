-- Whether the stream may expire that soon. The first release's access rules lack PTTL.
local function expires_within(time)
  local left = redis.pcall('PTTL', META)
  return type(left) ~= 'number' or left >= 0 and left < time
end

-- Makes a topic that has no entries last as long as a route to it, and never shortens its life. Any client can name
-- such a topic, so it must not outlast its followers.
local function prolong_unwritten()
  if expires_within(RENEW_TTL) then
    redis.call('PEXPIRE', META, RENEW_TTL, 'GT')
  end
end
