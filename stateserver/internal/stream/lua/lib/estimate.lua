-- Returns about how many bytes count entries take, from the log's average and without reading any.
local function estimate(s, count, overhead)
  return count > 0 and math.ceil(count * (s.bytes / (s.head - s.floor) + overhead)) or 0
end
