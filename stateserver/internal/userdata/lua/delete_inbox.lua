-- Deletes a user's inbox, with their list and settings, for whoever has the turn at their erasure.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua; KEYS[4] as in erasure.lua, and then the other keys to delete
-- ARGV: holder
-- Reply: {'ok'} or {'taken'}
-- Repeated: deletes any inbox that has been created since.

if redis.call('HGET', KEYS[4], 'holder') ~= ARGV[2] then
  return { 'taken' }
end
end_epoch(unpack(KEYS, 5))
redis.call('PEXPIRE', META, META_TTL)
return { 'ok' }
