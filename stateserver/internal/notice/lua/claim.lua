-- Hands out notices that are due, to each stream in turn. They stay queued, and come due again unless settled in time.
--
-- Only the queue says which notices exist. The other two keys index those that are due. An indexed notice has the
-- score 0 in the queue, so a released StateServer, which does not know of the index, finds it due as well.
--
-- KEYS[1] queue
-- KEYS[2] due, a sorted set with all scores 0 of "stream\ntime notice"
-- KEYS[3] turns, a sorted set of those streams by the time of their next turn
-- ARGV: the most wanted, for how long, how many of those wanted are only for streams that the caller has none of,
--   and then each stream that it has some of
-- Reply: {notices}
-- Repeated: hands out others, and the first come due again.

local QUEUE, DUE, TURNS = KEYS[1], KEYS[2], KEYS[3]
local wanted, hold, reserved = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local STEPS = 1000 -- bounds each of the two loops

local fresh = redis.call('ZRANGEBYSCORE', QUEUE, redis.call('EXISTS', TURNS) == 1 and '(0' or '-inf', ARGV[1],
  'WITHSCORES', 'LIMIT', 0, STEPS)
for i = 1, #fresh, 2 do
  local notice = fresh[i]
  local stream = string.match(notice, '\n([^\n]*)') or ''
  redis.call('ZREM', QUEUE, notice) -- Removing first lets ZADD through if Redis is full.
  redis.call('ZADD', QUEUE, '0', notice)
  redis.call('ZADD', DUE, '0', stream .. '\n' .. string.format('%015d ', tonumber(fresh[i + 1])) .. notice)
  redis.call('ZADD', TURNS, 'NX', ARGV[1], stream)
end

local held = {}
for i = 5, #ARGV do
  held[ARGV[i]] = true
end

-- Claims a stream's oldest notice, and reports whether the stream has more.
local claimed = {}
local function claim(stream)
  local oldest = redis.call('ZRANGEBYLEX', DUE, '[' .. stream .. '\n', '(' .. stream .. '\v', 'LIMIT', 0, 2)
  redis.call('ZREM', TURNS, stream)
  if oldest[1] then
    local notice = string.match(oldest[1], '\n%d+ (.*)$')
    redis.call('ZREM', DUE, oldest[1])
    if tonumber(redis.call('ZSCORE', QUEUE, notice) or '-1') == 0 then
      redis.call('ZADD', QUEUE, int(now + hold), notice)
      claimed[#claimed + 1], held[stream] = notice, true
    end
  end
  if oldest[2] then
    redis.call('ZADD', TURNS, int(now + 1), stream)
  end
  return oldest[2] ~= nil
end

-- Serve the streams in turn. One that has more notices is served again after the others.
local line = redis.call('ZRANGE', TURNS, 0, wanted + #ARGV - 4)
for i = 1, STEPS do
  local stream = line[i]
  if not stream or #claimed == wanted then
    break
  elseif (not held[stream] or wanted - #claimed > reserved) and claim(stream) then
    line[#line + 1] = stream
  end
end
return { claimed }
