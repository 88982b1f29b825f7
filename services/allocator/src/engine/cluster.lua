-- Records which cluster served a key, unless another attempt has recorded a different one.
-- KEYS[1]: the record. ARGV: the cluster; the one that it may replace, or ''; its life in seconds.
-- Returns the cluster that is on record afterwards.
local recorded = redis.call('GET', KEYS[1])
if recorded and recorded ~= ARGV[1] and recorded ~= ARGV[2] then
  return recorded
end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[3])
return ARGV[1]
