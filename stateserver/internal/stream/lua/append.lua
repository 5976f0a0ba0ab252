-- Stores a message once. append_rotate.lua ends the script.
--
-- KEYS[1..3] as in lib/stream.lua
-- KEYS[4], KEYS[5] dedupe, the current and the older generation: hashes from a message's digest to its tag and seq
-- KEYS[6] ranges, only for a group
-- ARGV: epoch for a new stream, tag, record, digest, and then optionally the mode ('', 'force': even if Redis is full,
--   'repeat': store nothing new) and, for a group, the user who must be a member or ''
-- Reply: if stored, a string of the previous tag (4 bytes) and then lines: epoch, seq, each gateway. The seq ends in
--   '!' if it is time to check the topic's snapshot. Otherwise {'new'}, {'no group'}, {'no member'} or
--   {'repeat', epoch, seq, tag, the entry or '' if trimmed, gateways}
-- Repeated: 'repeat', for at least DEDUPE_PERIOD.
--
-- This is the hottest script, and each table or function that it makes costs about 1% of its time. So it keeps meta
-- in locals, and does not use load_stream or int.

local CURRENT, OLDER, RANGES = KEYS[4], KEYS[5], KEYS[6]
local tag, record, digest, mode = ARGV[3], ARGV[4], ARGV[5], ARGV[6]

local meta = redis.call('HMGET', META, 'epoch', 'head', 'tag', 'bytes', 'turned', 'pinned')
local epoch, head, previous_tag, bytes = meta[1], meta[2] or 0, meta[3] or NO_TAG, meta[4] or 0
local age, pinned = now - (meta[5] or 0), meta[6] -- age is that of the current dedupe generation
local seq, rotate = string.format('%d', head + 1), age >= DEDUPE_PERIOD
local refusal = mode == 'repeat' and 'new' or RANGES and sender_refusal(RANGES, epoch, ARGV[7])

-- Usually one HSETNX both finds that the message is new and records it. A full Redis refuses that even for a repeat,
-- hence pcall. A generation that should have been dropped is skipped: its records are too old, or of another epoch.
local first = not rotate and redis.call('HGET', OLDER, digest)
local recorded = not (rotate or first or refusal) and redis.pcall('HSETNX', CURRENT, digest, tag .. seq) == 1
if not recorded then
  first = first or age < 2 * DEDUPE_PERIOD and redis.call('HGET', CURRENT, digest)
  if first then -- A repeat is not refused, because it was allowed when it was stored.
    local first_seq = tonumber(string.sub(first, 5))
    local entry = redis.call('LINDEX', LOG, string.format('%d', first_seq - head - 1)) or ''
    return { 'repeat', epoch, first_seq, string.sub(first, 1, 4), entry, followers }
  elseif refusal then
    return { refusal }
  elseif mode == 'force' then -- Without it, a full Redis refuses the next write, and nothing has changed.
    even_if_full()
  end
  epoch = epoch or create_stream(ARGV[2]).epoch
end

push(seq, tag, previous_tag, record, bytes, recorded and CURRENT, digest)
local check_snapshot = pinned and not RANGES and (rotate or seq % SNAPSHOT_STEP == 0)
local stored = previous_tag .. epoch .. '\n' .. seq
  .. (check_snapshot and '!\n' or '\n') .. table.concat(followers, '\n')
if not rotate then
  if not recorded then
    redis.call('HSET', CURRENT, digest, tag .. seq)
  end
  return stored
end
