-- Reads how far a slot that is behind the archive reaches, and the tag at one seq.
--
-- KEYS as in lib/slot.lua
-- ARGV: a seq
-- Reply: {epoch, head, tag, floor, a group's version, the tag at the seq or '' if the log does not reach it}; {} if absent
-- Repeated: harmless, as it writes nothing.

local s, seq = load_slot(), tonumber(ARGV[2])
if not s then
  return {}
end
s.floor = s.head - math.min(s.head, redis.call('LLEN', LOG))
return { s.epoch, s.head, s.tag, s.floor, tonumber(s.version), seq >= s.floor and seq <= s.head and tag_at(s, seq) or '' }
