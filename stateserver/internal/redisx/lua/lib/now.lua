-- Starts every script. ARGV[1] is the caller's clock, which the scripts' headers leave out of their arguments.
-- Times are Unix ms, and durations are ms.
-- selene: allow(unused_variable)
local now = ARGV[1] + 0 -- Arithmetic converts text to a number faster than tonumber does.
