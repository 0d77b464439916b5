-- ARGV: the first index, the most bytes to return or 0 for any number, and 1 if the epoch is wanted.
-- Returns the epoch, the entries' size if that is too much and otherwise 0, and the entries.

-- This changes nothing, but it is a write: a demoted primary refuses it, and so cannot serve a stale log.
redis.call('LTRIM', KEYS[1], 0, -1)

local current = ''
if ARGV[3] == '1' then current = epoch() end
if not current then return redis.error_reply(REPLICA) end

local entries = redis.call('LRANGE', KEYS[1], ARGV[1], -1)
local size, most = 0, tonumber(ARGV[2])
-- The protocol frames each entry with about 8 bytes.
for i = 1, #entries do size = size + #entries[i] + 8 end
if most > 0 and size > most then return {current, size, {}} end
return {current, 0, entries}
