-- Reads the messages of a stream in which a user's ID occurs, from a page of its log. The caller finds out whether that is as
-- their sender. It takes the slot as it is, and restores nothing.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua; KEYS[4] saved, KEYS[5] rewritten
-- ARGV: user, the epoch and seq after which to read, budget, '1' if the stream is archived, '1' to read even
--   the entries that the archive has
-- Reply: {epoch, the seq after which to go on or 0 at the end, {{seq, entry}...}, 1 if the archive lacks some entry}
-- Repeated: harmless.

local user, after, budget = ARGV[2], tonumber(ARGV[4]), tonumber(ARGV[5])

local s = load_stream()
if not s then
  return { '', 0, {} }
elseif s.epoch ~= ARGV[3] then
  after = 0
end
s.archived, s.unfilled = ARGV[6] == '1' and tonumber(redis.call('HGET', META, 'archived') or '0'), true
even_if_full()
trim_expired(s)

local found = {}
local function check(seq, entry)
  if string.byte(entry, 15) == 109 and string.find(entry, user, 16, true) then -- 109 is 'm'
    found[#found + 1] = { seq, entry }
  end
end

if after < s.floor then
  local saved = redis.call('ZRANGEBYSCORE', KEYS[4], int(after + 1), int(s.floor), 'WITHSCORES')
  for i = 1, #saved, 2 do
    check(tonumber(saved[i + 1]), saved[i])
  end
end
if after == 0 then
  local rewritten = redis.call('HGETALL', KEYS[5])
  for i = 1, #rewritten, 2 do
    check(tonumber(rewritten[i]), rewritten[i + 1])
  end
end
after = math.max(after, s.floor, ARGV[7] ~= '1' and s.archived or 0)
local entries = page(s, after + 1, 1, s.head - after, budget, 0)
for i, entry in ipairs(entries) do
  check(after + i, entry)
end
return { s.epoch, after + #entries < s.head and after + #entries or 0, found, s.archived and s.archived < s.head and 1 or 0 }
