-- Ends append.lua, whose locals it uses, for a repeat, a refusal, a full Redis, and the first message of a dedupe period.
-- It is a file of its own so that its libraries can come after the usual return.

first = first or age < 2 * DEDUPE_PERIOD and redis.call('HGET', CURRENT, digest)
if first then -- A repeat is not refused, because it was allowed when it was stored.
  local first_seq = tonumber(string.sub(first, 5))
  local entry = redis.call('LINDEX', LOG, int(first_seq - head - 1)) or ''
  return { 'repeat', epoch, first_seq, string.sub(first, 1, 4), entry, followers() }
elseif refusal then
  return { refusal }
elseif mode == 'force' then -- Without it, a full Redis refuses the next write, and nothing has changed.
  even_if_full()
end
epoch = epoch or create_stream(ARGV[2]).epoch
local _, _, fold = push(seq, tag, previous_tag, record, bytes, safe, archived)
local after_seq = (fold or check_snapshot) and '!\n' or backlog and '#\n' or sender and meta[6] and '?\n' or '\n'

if rotate then -- Start a new generation, and do the upkeep that can wait that long.
  if age < 2 * DEDUPE_PERIOD and redis.call('EXISTS', CURRENT) == 1 then
    redis.call('UNLINK', OLDER)
    redis.call('RENAME', CURRENT, OLDER)
    redis.call('HSET', META, 'turned', ARGV[1])
  else
    redis.call('UNLINK', OLDER, CURRENT)
    redis.call('HSET', META, 'turned', ARGV[1] .. '.0')
  end
  redis.call('PEXPIRE', LOG, LOG_TTL)
  local s = load_stream()
  prolong(s)
  trim_expired(s)
end
redis.call('HSET', CURRENT, digest, tag .. seq)
if rotate then
  redis.call('PEXPIRE', CURRENT, int(2 * DEDUPE_PERIOD))
end
return previous_tag .. epoch .. '\n' .. seq .. after_seq .. table.concat(redis.call('HGETALL', ROUTES), '\n')
