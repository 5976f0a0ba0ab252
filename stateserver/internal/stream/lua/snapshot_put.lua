-- Replaces a topic's snapshot.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] snapshot, a string
-- ARGV: the watermark's epoch, seq and tag, data, '1' if the archive has confirmed the watermark
-- Reply: {'ok'}, or {problem, the seq that it runs into}, where problem is
--   'NEW_EPOCH', 'future', 'DIVERGED', 'backwards', 'TRIMMED', or 'archived' if only the archive can tell
-- Repeated: 'ok', until a later watermark is stored.

local epoch, seq, tag, data = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]

local s = load_stream()
if not s or s.epoch ~= epoch then
  return { 'NEW_EPOCH', 0 }
elseif seq > s.head then
  return { 'future', s.head }
end
local stored = tonumber(redis.call('HGET', META, 'watermark') or '-1')
if seq < stored then
  return { 'backwards', stored }
end
trim_expired(s)
local problem = discontinuity(s, epoch, seq, tag)
if problem == 'TRIMMED' and seq >= replay_floor(s) then
  problem = ARGV[6] ~= '1' and 'archived'
end
if problem and not ((problem == 'TRIMMED' or problem == 'archived') and seq == stored) then
  return { problem, replay_floor(s) }
end

redis.call('SET', KEYS[4], data)
redis.call('HSET', META, 'watermark', ARGV[3], 'snapshot', int(#data), 'pinned', '1')
redis.call('PERSIST', META)
journal('*', '')
return { 'ok' }
