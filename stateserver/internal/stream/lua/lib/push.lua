-- Adds an entry to a log of so many bytes, and trims the log by count and bytes. seq is the new head as text, and record
-- is the entry from its time onwards. A caller that has already written a dedupe record names its key and digest, so that
-- the record is removed if the entry cannot be stored.
--
-- The entries after the seq safe are still needed for the conversation list, and stay for as long as the spare room lasts.
-- Those after the seq archived, unless that is false, always stay.
-- It returns the entry, the log's new size, and whether trimming has come so near to safe that a fold is due.
local function push(seq, tag, previous_tag, record, bytes, safe, archived, dedupe, digest)
  local meta, log = KEYS[1], KEYS[2] -- Using META and LOG would make Lua allocate two upvalues on each call.
  local entry = tag .. previous_tag .. record
  local count = redis.pcall('RPUSH', log, entry)
  if type(count) ~= 'number' then
    if dedupe then
      redis.call('HDEL', dedupe, digest)
    end
    redis.call('RPUSH', log, entry) -- This fails again, and ends the script with the cause.
  elseif count == 1 then
    bytes = 0 -- The log may have expired as a whole.
    redis.call('PEXPIRE', log, LOG_TTL)
  end
  bytes = bytes + #entry
  local needed = seq - safe
  while count > MAX_COUNT or (bytes > MAX_BYTES and count > 1) do
    if count <= needed and count <= MAX_COUNT + SPARE_COUNT and bytes <= MAX_BYTES + SPARE_BYTES
      or archived and count <= seq - archived then
      break
    end
    bytes, count = bytes - #redis.call('LPOP', log), count - 1
  end
  redis.call('HSET', meta, 'head', seq, 'tag', tag, 'bytes', string.format('%d', bytes))
  return entry, bytes, needed > MAX_COUNT - FOLD_STEP or (bytes > 0.75 * MAX_BYTES and needed > 0.75 * count)
end
