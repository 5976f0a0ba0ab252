-- Returns the values of some fields of a hash, with '' for those that it lacks. Lua can pass only so many arguments.
local function get_all(key, fields, first)
  local values = {}
  for i = first, #fields, 500 do
    for _, value in ipairs(redis.call('HMGET', key, unpack(fields, i, math.min(i + 499, #fields)))) do
      values[#values + 1] = value or ''
    end
  end
  return values
end
