-- Claims one version of a server, and records the write under each idempotency key that it
-- carries. It does all of that or none.
--
-- KEYS[1]: the claim; KEYS[2..]: the keys' records.
-- ARGV: this replica, the claim's life, the write, a record's life, then what each record was
-- last seen to hold.
-- Returns {0} on success, {1} when another replica has the claim, or else {2} with the
-- position and content of each record that has changed.
local changed = {}
for n = 2, #KEYS do
  local record = redis.call('GET', KEYS[n])
  if record and record ~= ARGV[n + 3] and string.match(record, '^[^/]+/[^@]+@%d+$') then
    table.insert(changed, {n - 2, record})
  end
end
if #changed > 0 then
  return {2, changed}
end
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return {1, {}}
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
for n = 2, #KEYS do
  redis.call('SET', KEYS[n], ARGV[3], 'PX', ARGV[4])
end
return {0, {}}
