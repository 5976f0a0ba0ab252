-- Reads a stream's checkpoint, some of its rows, and the entries that it does not cover yet.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: epoch for a new inbox or '' to create none, a user of the group or '', the most bytes of entries (0: read
--   none), '1' for a small reply only, overhead, the fields of rows...
-- Reply: {'ok', {epoch, head, tag, floor, bytes, safe, the floor with the archive, 1 if a conversation was dropped}, header,
--   rows, entries, {the user's joining, removal and its version, their record, '1' if they mute the group}}, {'large'}, {'none'} or {'no member'}
-- Repeated: harmless.

local new_epoch, user, budget, small, overhead = ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5] == '1', tonumber(ARGV[6])

even_if_full()
local s = load_stream() or new_epoch ~= '' and create_stream(new_epoch)
if not s then
  return { 'none' }
end
trim_expired(s)
s.unfilled = true

local oldest, joined, removed, version = history_floor(s), 0, 0, 0
if user ~= '' then
  joined, removed, version = range_of(RANGES, user)
  if not joined or (removed > 0 and removed <= oldest) then
    return { 'no member' }
  end
end

local header, folded = read_header(s)
local after, entries = math.max(folded, s.floor), {}
if budget > 0 then
  entries = page_after(s, after, math.min(s.head, after + FOLD_PAGE), budget, overhead, small and SMALL_REPLY)
  if not entries then
    return { 'large' }
  end
end
local rows, marks = {}, {}
if header ~= '' then
  rows, marks = get_all(ROWS, ARGV, 7), get_all(MARKS, user ~= '' and { user, user .. '\n' } or {}, 1)
end
local log = { s.epoch, s.head, s.tag, s.floor, s.bytes, tonumber(s.safe), oldest }
log[8] = oldest < s.floor and redis.call('HEXISTS', META, 'forgot') or 0
return { 'ok', log, header, rows, entries, { joined, removed, version, unpack(marks) } }
