-- Names the keys of every script that works on an archived stream's slot, and reads the slot's meta.
--
-- KEYS[1..3] as in stream/lua/lib/stream.lua. With an archive, meta also has:
--   archived         the seq up to which the archive has the log
--   archive_floor    the seq before the archive's oldest entry
--   archive_gap      the seq after which the archive lacks none
--   copy_started     the number of the last copy that was read. One below the archive's shows that Redis has gone back in time.
--   copy_done        the number of the last copy that is known to be archived; 0 if the archive had nothing to restore
--   used             when the stream was last restored, or had entries archived
--   restoring        in a slot that is absent: the token of the restore that is under way
-- KEYS[4] journal, a hash from "part\nfield" of each change beside the log to the number of the last copy that read it, or 0
-- KEYS[5..] any other parts of the slot, which the script finds by their names
--
-- load_slot returns nil if the slot is absent, as redisx/lua/lib/backed_before.lua defines that.
-- selene: allow(unused_variable)
local JOURNAL = KEYS[4]

local function load_slot()
  local m = redis.call('HMGET', META, 'epoch', 'version', 'copy_done', 'copy_started', 'head', 'tag', 'archived', 'bytes', 'safe')
  return (m[1] or m[2] or m[3]) and {
    epoch = m[1] or '', version = m[2] or '0', done = tonumber(m[3] or '0'), started = tonumber(m[4] or '0'),
    head = tonumber(m[5] or '0'), tag = m[6] or NO_TAG, archived = tonumber(m[7] or '0'), bytes = tonumber(m[8] or '0'),
    safe = tonumber(m[9] or '0'), unfilled = true,
  } or nil
end
