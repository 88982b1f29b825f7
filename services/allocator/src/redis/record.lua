-- Returns a key's record, after making one if there is none, or replacing one that is as expected.
-- KEYS[1]: the record. ARGV: its life in seconds; what to make; what to expect, and its replacement.
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[3] then
  return held
end
local new = held and ARGV[4] or ARGV[2]
redis.call('SET', KEYS[1], new, 'EX', ARGV[1])
return new
