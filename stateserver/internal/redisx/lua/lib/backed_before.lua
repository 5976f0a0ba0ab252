-- Starts the variant of a script for a slot that has a copy in a second store. The script follows as the function
-- run_backed, and backed_after.lua ends it. Both take their keys and their argument off the end of the script's own.
--
-- Such a slot is present if its meta has one of three fields. Otherwise the script does not run, and its caller has the slot
-- restored and tries again.
local receipt_id = table.remove(ARGV)
local receipts_key = receipt_id ~= '' and table.remove(KEYS)
local journal_key = table.remove(KEYS)
local meta_key = table.remove(KEYS)

local present = redis.call('HMGET', meta_key, 'epoch', 'version', 'copy_done')
if not (present[1] or present[2] or present[3]) then
  return { '\nabsent' }
elseif receipts_key then
  redis.call('HDEL', receipts_key, receipt_id) -- This lets the next write through if Redis is full.
  redis.call('HSET', receipts_key, receipt_id, '')
  redis.call('PEXPIRE', receipts_key, 'RECEIPT_TTL')
end
