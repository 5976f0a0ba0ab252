-- Creates an empty stream, which expires after ttl, or by default when any idle stream does.
local function create_stream(first_epoch, ttl)
  redis.call('HSET', META, 'epoch', first_epoch, 'head', '0', 'tag', NO_TAG, 'bytes', '0', 'turned', '0')
  redis.call('UNLINK', LOG) -- It exists only if Redis has evicted meta.
  redis.call('PEXPIRE', META, ttl or META_TTL)
  return { epoch = first_epoch, head = 0, tag = NO_TAG, bytes = 0, safe = 0, archived = BACKED and 0 }
end
