-- Deletes a stream and some more keys. A slot that is or has been archived keeps its place among the archive's copies, which is how the archive
-- knows that the stream was deleted and not lost.
local function end_epoch(...)
  local started, done = unpack(redis.call('HMGET', META, 'copy_started', 'copy_done'))
  redis.call('UNLINK', META, LOG, ...)
  if BACKED or done then
    redis.call('HSET', META, 'copy_started', started or '0', 'copy_done', done or '0')
  end
  journal('*', '')
end
