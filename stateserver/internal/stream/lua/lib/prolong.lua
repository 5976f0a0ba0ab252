-- Restarts the time after which an idle stream expires.
local function prolong(s)
  if not s.pinned then
    redis.call('PEXPIRE', META, META_TTL)
  end
end
