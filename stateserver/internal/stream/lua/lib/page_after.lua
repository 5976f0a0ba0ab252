-- Returns the page after a seq, up to last. It returns nil if room is given and the page needs more bytes than that,
-- which the estimate usually shows before anything is read.
local function page_after(s, after, last, budget, overhead, room)
  if room and math.min(budget, estimate(s, last - after, overhead)) > room then
    return nil
  end
  local entries, cost = page(s, after + 1, 1, last - after, math.min(budget, room or budget), overhead)
  return not (room and cost > room) and entries or nil
end
