-- Begins the restore of a slot, before the archive is read. Whatever takes the slot out of Redis again also takes the token,
-- so a restore that has stood still cannot bring back an older state. Restores that overlap share one.
--
-- KEYS as in lib/slot.lua
-- ARGV: a new token
-- Reply: {the token}, or {} if the slot is present
-- Repeated: the same token.

if load_slot() then
  return {}
end
even_if_full()
redis.call('HSETNX', META, 'restoring', ARGV[2])
redis.call('PEXPIRE', META, 'RESTORE_TTL')
return { redis.call('HGET', META, 'restoring') }
