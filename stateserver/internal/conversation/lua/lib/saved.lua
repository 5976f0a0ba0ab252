-- The key saved is a sorted set, by seq, of the entries that are a conversation's last message and are about to be trimmed
-- or have been. They expire like any entry.
local function saved_at(seq)
  return redis.call('ZRANGEBYSCORE', SAVED, int(seq), int(seq))[1]
end
