-- Decides where a user's subscription begins, registers the gateway's route and reads the first page.
--
-- KEYS[1..3] as in lib/stream.lua; KEYS[4] by kind: a group's ranges, a topic's snapshot, or a user's groups
-- ARGV: '1' for a small reply only, epoch for a new stream, whether to create an unwritten topic ('' to ask, 'always'
--   or 'if room'), kind, user, gateway, the route's TTL, the cursor's epoch, seq and tag, '1' for latest only,
--   budget, overhead, a seq up to which the archive has turned out to lack entries
-- Reply: {'ok', reason, epoch, seq, tag, head, checked seq, entries, {snapshot} or the user's groups},
--   {'large', about how many bytes}, {'unwritten'}, {'no room'}, {'no group'} or {'no member'}. If the page is in the
--   archive, 'ok' has no tag and no entries, and ends with the seq up to which to read it there; the cursor's tag is unchecked.
-- Repeated: harmless.

local small, new_epoch, create_topic, kind, user, gateway, ttl = unpack(ARGV, 2)
local epoch, seq, tag, latest, budget, overhead, lacking = unpack(ARGV, 9)
small, seq, budget, overhead = small == '1', tonumber(seq), tonumber(budget), tonumber(overhead)

-- Reports whether Redis uses more than half of its maxmemory. A Redis that refuses INFO counts as having room.
local function half_full()
  local info = redis.pcall('INFO', 'memory')
  local used, limit = string.match(type(info) == 'string' and info or '', 'used_memory:(%d+).-\nmaxmemory:([1-9]%d*)')
  return used and 2 * tonumber(used) > tonumber(limit)
end

even_if_full()
local s = load_stream()
if kind == 'group' and not s then
  return { 'no group' }
elseif kind ~= 'topic' or (s and s.head > 0) then
  -- A new stream never takes the cursor's epoch, even at seq 0, since entries may have come and gone meanwhile.
  s = s or create_stream(new_epoch)
  prolong(s)
elseif not s or expires_within(RENEW_TTL / 2) then
  -- This topic has no entries and no followers. Prolonging it counts against the user as creating it does, or they
  -- could keep any number alive by opening each now and then.
  if create_topic == '' then
    return { 'unwritten' }
  elseif create_topic == 'if room' and half_full() then
    return { 'no room' }
  end
  s = s or create_stream(new_epoch, RENEW_TTL)
  prolong_unwritten()
end
trim_expired(s)

local reason = discontinuity(s, epoch, seq, tag)
local floor = math.min(s.floor, math.max(replay_floor(s), tonumber(lacking)))
if reason == 'TRIMMED' and seq >= floor then
  reason = nil
end
local start = reason and floor or seq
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
    reason = nil -- The newest entry replaces those that are gone.
  end
elseif reason then
  local watermark, size = unpack(redis.call('HMGET', META, 'watermark', 'snapshot'))
  if watermark and tonumber(watermark) >= floor then
    size = tonumber(size or SNAPSHOT_LIMIT)
    if small and size > SMALL_REPLY then
      return { 'large', size + budget }
    end
    local snapshot = redis.call('GET', KEYS[4])
    if snapshot then
      start, extra = tonumber(watermark), { snapshot }
      if #snapshot ~= size then -- The first release stored this snapshot, and does not record sizes.
        redis.call('HSET', META, 'snapshot', int(#snapshot))
      end
    end
  end
end

if start < s.floor then
  route(gateway, ttl)
  return { 'ok', reason or 'RESUMED', s.epoch, start, NO_TAG, s.head, checked, {}, extra, math.min(last, s.floor) }
end

local extra_bytes = 0
for _, text in ipairs(extra) do
  extra_bytes = extra_bytes + #text
end
local entries = page_after(s, start, last, budget, overhead, small and SMALL_REPLY - extra_bytes)
if not entries then
  return { 'large', extra_bytes + budget }
end
route(gateway, ttl)
return { 'ok', reason or 'RESUMED', s.epoch, start, tag_at(s, start), s.head, checked, entries, extra }
