-- Deletes receipts that backed_before.lua has stored.
--
-- KEYS[1] receipts, a hash whose fields are random
-- ARGV: fields...
-- Reply: {1 if all were there}
-- Repeated: 0, which makes the caller repeat its write.

local all = 1
for i = 2, #ARGV do
  all = all * redis.call('HDEL', KEYS[1], ARGV[i])
end
return { all }
