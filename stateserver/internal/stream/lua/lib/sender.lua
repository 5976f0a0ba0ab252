-- Returns why a user may not send to a group, or nil. The user '' is the application. A member's range has removed = 0.
local function sender_refusal(ranges, exists, user)
  if not exists then
    return 'no group'
  elseif user ~= '' and not string.find(redis.call('HGET', ranges, user) or '', '^%d+ 0 ') then
    return 'no member'
  end
end
