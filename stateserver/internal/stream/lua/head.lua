-- Reads the head of an inbox or a group.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] a user's groups, only for an inbox
-- ARGV: none
-- Reply: {epoch, head, tag, the user's groups}; the epoch is '' if the stream does not exist
-- Repeated: harmless, as it writes nothing.

local m = redis.call('HMGET', META, 'epoch', 'head', 'tag')
return { m[1] or '', tonumber(m[2] or '0'), m[3] or NO_TAG, KEYS[4] and redis.call('HKEYS', KEYS[4]) or {} }
