-- Records, in a backed slot, that a field or a member of one of its parts has changed. The part '*' stands for everything.
local function journal(part, field)
  if BACKED then
    redis.call('HSET', JOURNAL_KEY, part .. '\n' .. field, '0')
  end
end
