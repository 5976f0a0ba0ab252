-- Returns why the stream does not continue from a cursor, or nil if it does.
local function discontinuity(s, epoch, seq, tag)
  if epoch == '' then
    return 'FRESH'
  elseif epoch ~= s.epoch then
    return 'NEW_EPOCH'
  elseif seq < s.floor then
    return 'TRIMMED'
  elseif seq > s.head or (tag ~= NO_TAG and tag ~= tag_at(s, seq)) then
    return 'DIVERGED'
  end
end
