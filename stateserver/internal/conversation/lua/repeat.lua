-- Stands in for a change that has been made already. The attempt that made it may have failed afterwards, so this waits for
-- the replicas as that would have, and finds the gateways that may have missed its push.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua
-- ARGV: none
-- Reply: {'ok', epoch, head, tag, '', gateways}
-- Repeated: harmless.

local s = load_stream() or { epoch = '', head = 0, tag = NO_TAG }
return { 'ok', s.epoch, s.head, s.tag, '', followers() }
