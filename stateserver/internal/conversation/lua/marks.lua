-- Reads how some users stand in a group.
--
-- KEYS as in lib/checkpoint.lua
-- ARGV: users...
-- Reply: {their records, for each '1' if they have muted the group, for each 1 if they are a member}
-- Repeated: harmless, as it writes nothing.

local mute_fields, members = {}, {}
for i, range in ipairs(get_all(RANGES, ARGV, 2)) do
  mute_fields[i], members[i] = ARGV[i + 1] .. '\n', string.find(range, '^%d+ 0 ') and 1 or 0
end
return { get_all(MARKS, ARGV, 2), get_all(MARKS, mute_fields, 1), members }
