-- Lists a user's sessions.
--
-- Reply: {{gateway, device}...}, oldest login first
-- Repeated: harmless.

local list = {}
for _, r in ipairs(load_sessions()) do
  if r.closed == 0 then
    list[#list + 1] = { r.gateway, r.device }
  end
end
return { list }
