-- Returns the checkpoint's header and its seq, or '' and 0 if the stream has none for this epoch.
local function read_header(s)
  local header = redis.call('HGET', ROWS, '\n') or ''
  local epoch, seq = string.match(header, '^(%S+) (%d+) ')
  if epoch ~= s.epoch then
    return '', 0
  end
  return header, tonumber(seq)
end
