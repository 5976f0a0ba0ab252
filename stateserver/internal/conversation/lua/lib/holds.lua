-- Loads the stream if it has not been lost, deleted or rewound since it was at a position. Otherwise it returns nil.
local function load_if_it_holds(epoch, seq, tag)
  local s = load_stream()
  if s then
    trim_expired(s)
    local reason = discontinuity(s, epoch, tonumber(seq), tag)
    return (not reason or reason == 'TRIMMED') and s or nil
  end
end
