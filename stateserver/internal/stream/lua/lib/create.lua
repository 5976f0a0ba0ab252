-- Creates an empty stream, which expires after ttl, or by default when any idle stream does.
local function create_stream(epoch, ttl)
  local meta, log = KEYS[1], KEYS[2] -- Using META and LOG would make Lua allocate two upvalues on each call.
  redis.call('HSET', meta, 'epoch', epoch, 'head', '0', 'tag', NO_TAG, 'bytes', '0', 'turned', '0')
  redis.call('UNLINK', log) -- It exists only if Redis has evicted meta.
  redis.call('PEXPIRE', meta, ttl or META_TTL)
  return { epoch = epoch, head = 0, tag = NO_TAG, bytes = 0 }
end
