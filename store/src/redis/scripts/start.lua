-- KEYS[1] is a key that never exists, and also stands for a channel. Returns the commands that may not be used,
-- whether the epoch is hidden, the two sections that hold settings, and whether CONFIG GET may be tried.
local key, missing = KEYS[1], {}
for _, command in ipairs({
  {'ping'}, {'evalsha', '', '0'}, {'time'}, {'scan', '0'}, {'publish', key, ''}, {'subscribe', key},
  {'get', key}, {'getrange', key, '0', '0'}, {'set', key, ''}, {'del', key}, {'pexpire', key, '1'},
  {'persist', key}, {'pttl', key}, {'llen', key}, {'lrange', key, '0', '0'}, {'rpush', key, ''},
  {'zadd', key, '0', ''}, {'zrem', key, ''}, {'zcard', key}, {'zcount', key, '0', '0'}, {'zrange', key, '0', '0'},
}) do
  if not may(unpack(command)) then missing[#missing + 1] = command[1] end
end
local settings = info('persistence') .. info('memory')
return {missing, epoch() == '' and 1 or 0, settings, may('CONFIG', 'GET', 'save') and 1 or 0}
