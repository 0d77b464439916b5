-- ARGV: SCAN's cursor, the epoch that gave it, the pattern, and how many keys are enough.
-- Returns the next cursor, the epoch and the keys.

local current = epoch()
if not current then return redis.error_reply(REPLICA) end

-- Each process hashes keys with a seed of its own, so another's cursor would skip some of them.
local cursor = ARGV[2] == current and ARGV[1] or '0'

-- Small steps keep the page small where most keys match, and many of them get on where few do.
local keys = {}
for _ = 1, 25 do
  local step = redis.call('SCAN', cursor, 'MATCH', ARGV[3], 'COUNT', 200)
  cursor = step[1]
  for _, key in ipairs(step[2]) do keys[#keys + 1] = key end
  if cursor == '0' or #keys >= tonumber(ARGV[4]) then break end
end
return {cursor, current, keys}
