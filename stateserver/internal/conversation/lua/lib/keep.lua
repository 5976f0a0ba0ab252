-- Makes the checkpoint last as long as the stream does.
local function prolong_checkpoint(s)
  for _, key in ipairs({ ROWS, ORDER, INDEX }) do
    if s.pinned then
      redis.call('PERSIST', key)
    else
      redis.call('PEXPIRE', key, META_TTL)
    end
  end
end
