-- Reports whether a log has as many entries waiting for the archive as it may. archived is as in load.lua.
local function backlog_full(newest, archived)
  return archived and newest - archived >= MAX_BACKLOG and redis.call('LLEN', KEYS[2]) >= MAX_BACKLOG
end
