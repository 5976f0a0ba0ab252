-- Decides where a user's subscription begins, registers the route and reads the
-- first page.
--
-- KEYS[4] by kind: a group's ranges, a topic's snapshot, or a user's groups
-- ARGV: epoch to mint, kind, user, gateway, the cursor's epoch, seq and tag,
--   '1' for latest only, budget, overhead
-- Reply: {'ok', reason, epoch, seq, tag, head, checked seq, entries, extra},
--   {'no group'} or {'no member'}. extra is {snapshot} or the user's groups.
-- Repeated: harmless.

local new_epoch, kind, user, gateway, epoch, seq, tag, latest, budget, overhead = unpack(ARGV, 2)
seq = tonumber(seq)

even_if_full()
local s = load_stream()
if kind == 'group' and not s then
  return { 'no group' }
elseif not s then
  -- Never the cursor's epoch, even at seq 0: entries may have come and gone since.
  s = mint(new_epoch, kind == 'topic' and RENEW_TTL)
elseif kind == 'topic' and s.head == 0 then
  keep_while_followed()
else
  keep(s)
end
retire(s)

local reason = discontinuity(s, epoch, seq, tag)
local start = reason and s.floor or seq
local last, checked, extra = s.head, s.head, {}

if kind == 'user' then
  extra = redis.call('HKEYS', KEYS[4])
elseif kind == 'group' then
  local joined, removed = range_of(KEYS[4], user)
  if not joined then
    return { 'no member' }
  end
  if (not reason or reason == 'TRIMMED') and seq < joined - 1 then
    reason = 'REJOINED'
  end
  start = math.max(start, joined - 1)
  if removed > 0 then
    if start >= removed then
      return { 'no member' }
    end
    last, checked = removed, removed - 1
  end
elseif latest == '1' then
  start = math.max(start, s.head - 1)
  if reason == 'TRIMMED' and start < s.head then
    reason = nil -- the newest entry replaces those that are gone
  end
elseif reason then
  local watermark = tonumber(redis.call('HGET', META, 'watermark') or '-1')
  local snapshot = watermark >= s.floor and redis.call('GET', KEYS[4])
  if snapshot then
    start, extra = watermark, { snapshot }
  end
end

route(gateway)
local entries = page(s, start, last, tonumber(budget), tonumber(overhead))
return { 'ok', reason or 'RESUMED', s.epoch, start, tag_at(s, start), s.head, checked, entries, extra }
