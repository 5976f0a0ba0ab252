-- Lets the log be trimmed up to a seq that the checkpoint covers, after saving the last messages of conversations from it.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: the epoch, seq and tag of the checkpoint, the new value of safe, and for each message to save its seq, and its
--   member of order or '' in a group
-- Reply: {}
-- Repeated: harmless.

even_if_full()
local s = load_if_it_holds(ARGV[2], ARGV[3], ARGV[4])
local safe = tonumber(ARGV[5])
if not s or safe <= tonumber(s.safe) then
  return {}
end
for i = 6, #ARGV, 2 do
  -- A message that is no longer the last must not be saved: a recall by the peer would not look for it.
  local seq, member = tonumber(ARGV[i]), ARGV[i + 1]
  if seq > s.floor and not saved_at(seq) and (member == '' or redis.call('ZSCORE', ORDER, member)) then
    replace_saved(seq, nil, entry_at(s, seq))
    redis.call('PEXPIRE', SAVED, ENTRY_TTL)
  end
end
trim_saved()

-- Trim what push has held back.
while s.floor < math.min(safe, s.archived or safe)
  and (s.head - s.floor > MAX_COUNT or (s.bytes > MAX_BYTES and s.head - s.floor > 1)) do
  s.bytes, s.floor = s.bytes - #redis.call('LPOP', LOG), s.floor + 1
end
redis.call('HSET', META, 'safe', ARGV[5], 'bytes', int(s.bytes))
return {}
