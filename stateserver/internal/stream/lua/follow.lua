-- Renews a gateway's route and reads the stream's head.
--
-- KEYS[1..3] as in lib/stream.lua
-- ARGV: gateway, the route's TTL
-- Reply: {epoch, head, tag, 1 if it has a snapshot}; the epoch is '' if the stream does not exist
-- Repeated: harmless.

route(ARGV[2], ARGV[3])
local m = redis.call('HMGET', META, 'epoch', 'head', 'tag', 'watermark')
if m[2] == '0' then
  prolong_unwritten()
end
return { m[1] or '', tonumber(m[2] or '0'), m[3] or NO_TAG, m[4] and 1 or 0 }
