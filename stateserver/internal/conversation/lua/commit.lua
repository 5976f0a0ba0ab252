-- Moves a stream's checkpoint on, unless someone else has. In an inbox it may also append an event.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: the epoch, seq and tag of the new checkpoint, the header that was read, the new header, '1' if the stream must
--   not expire, the event's tag and record or '' twice, the header to use if the event comes right after the new
--   checkpoint, which of 'memory' and 'backlog' must not be full, and then writes, each of which is a
--   name in the table below and two arguments
-- Reply: {'ok'}, with an event {'ok', epoch, seq, tag, entry, gateways, 1 if a fold is due}, {'backlog'} or {'conflict'}
-- Repeated: 'conflict'.

local epoch, seq, seq_tag, old_header, header, pinned, tag, record, header_at_event, fail_at = unpack(ARGV, 2, 11)
local FIRST_WRITE = 12
seq, pinned = tonumber(seq), pinned == '1'

if string.find(fail_at, 'memory') then
  redis.call('HSET', META, '\n', '') -- A full Redis refuses this, and otherwise the next line undoes it.
end
even_if_full()
local s = load_if_it_holds(epoch, seq, seq_tag)
if not s or read_header(s) ~= old_header then
  return { 'conflict' }
elseif string.find(fail_at, 'backlog') and backlog_full(s.head, s.archived) then
  return { 'backlog' }
elseif old_header == '' then -- What is there is of another epoch.
  redis.call('UNLINK', ROWS, ORDER, INDEX, SAVED, MARKS)
  redis.call('HSETNX', META, 'safe', '0') -- This tells appends that there is a checkpoint.
  journal('*', '')
end

local function set(key, part, field, value)
  journal(part, field)
  if value == '' then
    redis.call('HDEL', key, field)
  else
    redis.call('HSET', key, field, value)
  end
end

local function set_score(key, part, member, score)
  journal(part, member)
  if score == '' then
    redis.call('ZREM', key, member)
  else
    redis.call('ZADD', key, score, member)
  end
end

local writes = {
  row = function(field, value) set(ROWS, 'rows', field, value) end,
  meta = function(field, value) set(META, 'meta', field, value) end,
  order = function(member, score) set_score(ORDER, 'order', member, score) end,
  index = function(member) set_score(INDEX, 'index', member, '0') end,
  unindex = function(from, to)
    for _, member in ipairs(redis.call('ZRANGEBYLEX', INDEX, from, to)) do
      set_score(INDEX, 'index', member, '')
    end
  end,
  unsave = function(at)
    local entry = saved_at(tonumber(at))
    if entry then
      replace_saved(0, entry, nil)
    end
  end,
  member = function(user, value)
    if redis.call('HEXISTS', RANGES, user) == 1 then -- The application may send in anyone's name.
      raise_member(user, value)
    end
  end,
  unmember = function(user)
    set(MARKS, 'marks', user, '')
    set(MARKS, 'marks', user .. '\n', '')
  end,
}
for i = FIRST_WRITE, #ARGV, 3 do
  writes[ARGV[i]](ARGV[i + 1], ARGV[i + 2])
end
if record ~= '' and seq < s.head then
  set(ROWS, 'rows', '\n\n', int(s.head + 1))
elseif record ~= '' then
  header = header_at_event
end
set(ROWS, 'rows', '\n', header)
trim_saved()

if pinned and not s.pinned then
  set(META, 'meta', 'pinned', '1')
  redis.call('PERSIST', META)
elseif s.pinned and not pinned then
  set(META, 'meta', 'pinned', '')
end
s.pinned = pinned
prolong(s)
prolong_checkpoint(s)
if record == '' then
  return { 'ok' }
end

local entry, _, fold = push(int(s.head + 1), tag, s.tag, record, s.bytes, s.safe, s.archived)
redis.call('PEXPIRE', LOG, LOG_TTL)
return { 'ok', s.epoch, s.head + 1, tag, entry, followers(), fold and 1 or 0 }
