-- Finds whether a stream can take another message while the archive is behind.
--
-- KEYS[1..3] as in lib/stream.lua
-- ARGV: none
-- Reply: {'ok'} or {'backlog'}
-- Repeated: harmless, as it writes nothing.

local s = load_stream()
return { s and backlog_full(s.head, s.archived) and 'backlog' or 'ok' }
