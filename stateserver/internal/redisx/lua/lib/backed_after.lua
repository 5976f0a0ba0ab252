-- Ends what backed_before.lua has begun. A slot that was present but empty may now have something to copy.
local result = run_backed()
if present[1] or present[2] then
  return result
elseif redis.call('HEXISTS', meta_key, 'epoch') == 1 then
  return { '\ncreated', result }
elseif redis.call('EXISTS', journal_key) == 1 then
  redis.call('PEXPIRE', meta_key, 'UNCOPIED_TTL')
end
return result
