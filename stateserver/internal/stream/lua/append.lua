-- Stores a message once. This is the usual case, a new message in a stream that is in use; append_rest.lua has the others.
--
-- KEYS[1..3] as in lib/stream.lua
-- KEYS[4], KEYS[5] dedupe, the current and the older generation: hashes from a message's digest to its tag and seq
-- KEYS[6] ranges, only for a group
-- ARGV: epoch for a new stream, tag, record, digest, and then optionally the mode ('', 'force': even if Redis or the backlog is full,
--   'repeat': store nothing new) and, unless it is a topic, the sender: in a group the user who must be a member, in an
--   inbox the field of meta that would block them, or ''
-- Reply: if stored, a string of the previous tag (4 bytes) and then lines: epoch, seq, and each route's gateway and
--   expiry. The seq ends in '!' if it is time to check a topic's snapshot, or to fold any other stream; or else in '#' if
--   it was forced past a full backlog; or else in '?' if the stream has a checkpoint. Otherwise {'new'}, {'no group'},
--   {'no member'}, {'blocked'}, {'backlog'}, the reply of redisx/lua/lib/backed_before.lua for an absent slot, or
--   {'repeat', epoch, seq, tag, the entry or '' if trimmed, gateways}
-- Repeated: 'repeat', for at least DEDUPE_PERIOD.
--
-- This is the hottest script, and each table or function that it makes costs about 1% of its time. So it keeps meta
-- in locals, and leaves it to the caller to skip the routes that have expired.

local CURRENT, OLDER, RANGES = KEYS[4], KEYS[5], KEYS[6]
local tag, record, digest, mode, sender = ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[7]

local sixth, seventh = sender and 'safe' or 'pinned', not RANGES and sender or ''
local meta = BACKED and redis.call('HMGET', META, 'epoch', 'head', 'tag', 'bytes', 'turned', sixth, seventh, 'archived')
  or redis.call('HMGET', META, 'epoch', 'head', 'tag', 'bytes', 'turned', sixth, seventh)
if BACKED and not meta[1] and redis.call('HEXISTS', META, 'copy_done') + redis.call('HEXISTS', META, 'version') == 0 then
  return { '\nabsent' }
end
local epoch, head, previous_tag, bytes, turned = meta[1], meta[2] or 0, meta[3] or NO_TAG, meta[4] or 0, meta[5] or '0'
local age, seq = now - turned, string.format('%d', head + 1) -- age is that of the current dedupe generation
local rotate = age >= DEDUPE_PERIOD
local archived = BACKED and (meta[8] or 0)
local backlog = archived and head - archived >= MAX_BACKLOG and redis.call('LLEN', LOG) >= MAX_BACKLOG -- as in lib/backlog.lua
local refusal = mode == 'repeat' and 'new' or meta[7] and 'blocked' or RANGES and sender_refusal(RANGES, epoch, sender)
  or backlog and mode ~= 'force' and 'backlog'
local safe = sender and (meta[6] or 0) or seq
local check_snapshot = meta[6] and not sender and (rotate or seq % SNAPSHOT_STEP == 0)

-- One HSETNX both finds that the message is new and records it. A full Redis refuses that even for a repeat, hence
-- pcall. The older generation is skipped if there is none, or if it should have been dropped: its records are then too
-- old, or of another epoch.
local first = not rotate and string.byte(turned, -2) ~= 46 and redis.call('HGET', OLDER, digest) -- 46 is '.'
if not (rotate or first or refusal) and redis.pcall('HSETNX', CURRENT, digest, tag .. seq) == 1 then
  local _, _, fold = push(seq, tag, previous_tag, record, bytes, safe, archived, CURRENT, digest)
  local after_seq = (fold or check_snapshot) and '!\n' or backlog and '#\n' or sender and meta[6] and '?\n' or '\n'
  return previous_tag .. epoch .. '\n' .. seq .. after_seq .. table.concat(redis.call('HGETALL', ROUTES), '\n')
end
