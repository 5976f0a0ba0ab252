-- Reads a page of an inbox's direct conversations, some further rows, and the user's groups with their rows.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: the lowest and the highest score in order, how many to read beyond those with the lowest (0: no page), the
--   fields of further rows...
-- Reply: {header, fields, their rows}, or {'ahead'} if a row has an event that is after the checkpoint
-- Repeated: harmless.

local GROUPS, from, to, count = RANGES, ARGV[2], ARGV[3], ARGV[4]

local s = load_stream() or { epoch = '' }
local header, folded = read_header(s)
if header ~= '' and folded < tonumber(redis.call('HGET', ROWS, '\n\n') or '0') then
  return { 'ahead' }
end
local fields = {}
for i, group in ipairs(redis.call('HKEYS', GROUPS)) do
  fields[i] = '\n' .. group
end
if header == '' then
  return { header, fields, {} }
end

for i = 5, #ARGV do
  fields[#fields + 1] = ARGV[i]
end
if count ~= '0' then
  local ties = redis.call('ZRANGEBYSCORE', ORDER, from, from)
  for _, members in ipairs({ ties, redis.call('ZRANGEBYSCORE', ORDER, '(' .. from, to, 'LIMIT', 0, count) }) do
    for _, member in ipairs(members) do
      fields[#fields + 1] = string.sub(member, SEQ_BYTES + 1)
    end
  end
end
even_if_full()
prolong_checkpoint(s)
return { header, fields, get_all(ROWS, fields, 1) }
