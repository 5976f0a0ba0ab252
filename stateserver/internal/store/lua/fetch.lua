-- Registers the route and reads the page after a cursor.
--
-- ARGV: gateway, the cursor's epoch, seq and tag, '1' for latest only, budget, overhead
-- Reply: {'ok', the seq before the entries, head, entries} or {'broken'}
-- Repeated: harmless.

local gateway, epoch, seq, tag, latest, budget, overhead = unpack(ARGV, 2)
seq = tonumber(seq)

local s = load_stream()
if not s then
  return { 'broken' }
end
even_if_full()
retire(s)

local reason = discontinuity(s, epoch, seq, tag)
if latest == '1' and (not reason or (reason == 'TRIMMED' and s.floor < s.head)) then
  seq = math.max(seq, s.head - 1)
elseif reason then
  return { 'broken' }
end
route(gateway)
return { 'ok', seq, s.head, page(s, seq, s.head, tonumber(budget), tonumber(overhead)) }
