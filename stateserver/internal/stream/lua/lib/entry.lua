-- Returns a seq's index in the log, counted from the end: with head 10, seq 10 is at -1.
local function index(s, seq)
  return int(seq - s.head - 1)
end

-- Returns an entry that the log has. It caches the last one read, because the entry that a cursor's tag is checked
-- against is also the first of the page after that cursor.
local function entry_at(s, seq)
  if s.read_seq ~= seq then
    s.read_seq, s.read_entry = seq, redis.call('LINDEX', LOG, index(s, seq))
  end
  return s.read_entry
end
