-- Returns up to count entries from the seq first, forwards (step 1) or backwards (-1), and their cost: as many as fit
-- the budget, but at least one. Each costs its size plus overhead.
--
-- An entry's size is known only once it is read. So the ranges that this reads start short, and never hold more
-- entries than would fit if all were as large as the largest so far.
local function page(s, first, step, count, budget, overhead)
  local entries, cost, largest, length = {}, 0, 0, math.min(count, 1)
  while length > 0 do
    local low = step > 0 and first + #entries or first - #entries - length + 1
    local range = length == 1 and { entry_at(s, low) }
      or redis.call('LRANGE', LOG, index(s, low), index(s, low + length - 1))
    for i = 1, length do
      local entry = filled(s, range[step > 0 and i or length + 1 - i])
      local size = #entry + overhead
      if cost + size > budget and #entries > 0 then
        return entries, cost
      end
      entries[#entries + 1], cost, largest = entry, cost + size, math.max(largest, size)
    end
    length = math.min(count - #entries, 4 * length, 32, math.floor((budget - cost) / largest))
  end
  return entries, cost
end
