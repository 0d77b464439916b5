-- Returns the milliseconds until the log expires, or a negative number if there are none to tell.

-- As in a read, this write keeps a demoted primary from answering.
redis.call('LTRIM', KEYS[1], 0, -1)

local left = may('PTTL', KEYS[1]) and redis.pcall('PTTL', KEYS[1])
return type(left) == 'number' and left or -1
