-- Records that the user is connected now. It is kept with their inbox, and so for as long as that is. A damaged inbox
-- must not fail the login, hence pcall.
local function note_seen()
  if redis.pcall('HEXISTS', META, 'epoch') == 1 then
    redis.call('HSET', META, 'seen', ARGV[1])
  end
end
