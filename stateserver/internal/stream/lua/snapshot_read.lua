-- Reads a topic's snapshot, and measures the entries that it does not cover.
--
-- The field uncovered of meta caches that measurement as "watermark seq bytes time": the size of the entries after
-- watermark up to seq, and when the first was stored. So each entry is measured once, whichever release appended it.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] snapshot
-- ARGV: '1' for the data too
-- Reply: {'ok', epoch, head, tag, watermark, 1 if usable or 2 if only with the archive, the watermark's tag,
--   the millionths of history that the entries after it fill, data} or {'none'}
-- Repeated: harmless.

local s = load_stream()
local watermark, uncovered = unpack(redis.call('HMGET', META, 'watermark', 'uncovered'))
if not s or not watermark then
  return { 'none' }
end
even_if_full()
trim_expired(s)
local data = ARGV[2] == '1' and redis.call('GET', KEYS[4]) or ''

local seq, bytes, since = string.match(uncovered or '', '^' .. watermark .. ' (%d+) (%d+) (%d+)$')
watermark = tonumber(watermark)
if watermark < s.floor then
  return { 'ok', s.epoch, s.head, s.tag, watermark, watermark >= replay_floor(s) and 2 or 0, NO_TAG, 1000000, data }
end
local watermark_tag = tag_at(s, watermark)
seq, bytes, since = tonumber(seq or watermark), tonumber(bytes or 0), tonumber(since or 0)
while seq < s.head do
  local entries, size = page(s, seq + 1, 1, s.head - seq, SNAPSHOT_LIMIT, 0)
  since = seq == watermark and stored_at(entries[1]) or since
  seq, bytes = seq + #entries, bytes + size
end
redis.call('HSET', META, 'uncovered', string.format('%d %d %d %d', watermark, seq, bytes, since))

local age = seq > watermark and now - since or 0
local used = math.max((seq - watermark) / MAX_COUNT, bytes / MAX_BYTES, age / MAX_AGE)
local millionths = math.floor(math.min(used, 1) * 1000000 + 0.5)
return { 'ok', s.epoch, s.head, s.tag, watermark, 1, watermark_tag, millionths, data }
