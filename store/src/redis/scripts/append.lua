-- ARGV: the expected epoch or '' for any, the expected length, the expiry in milliseconds or 0 for none,
-- and the entries. Returns 1 if it wrote, 0 for another length, or the current epoch if that is another.

if ARGV[1] ~= '' then
  local current = epoch()
  if not current then return redis.error_reply(REPLICA) end
  if current ~= ARGV[1] then return current end
end

local len = redis.call('LLEN', KEYS[1])
if len ~= tonumber(ARGV[2]) then return 0 end

-- A full Redis refuses only a script's first write, and only one that can take memory. So after this
-- one, which changes nothing, a log that exists can grow, while a new one is still refused.
if len > 0 then redis.call('LTRIM', KEYS[1], 0, -1) end

-- Lua's `unpack` is limited to a few thousand values, hence the batches.
for i = 4, #ARGV, 1000 do redis.call('RPUSH', KEYS[1], unpack(ARGV, i, math.min(i + 999, #ARGV))) end
if ARGV[3] == '0' then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return 1
