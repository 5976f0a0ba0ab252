-- Lists a user's sessions.
--
-- KEYS as in lib/session.lua
-- ARGV: none
-- Reply: {{gateway, device, leased_at}...}, oldest login first
-- Repeated: harmless.

local list = {}
for _, r in ipairs(load_sessions()) do
  if r.closed == 0 then
    list[#list + 1] = { r.gateway, r.device, r.leased_at }
  end
end
return { list }
