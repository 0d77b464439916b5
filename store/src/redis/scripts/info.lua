-- The start of every script.

-- Asking first keeps refusals out of the ACL log. The check raises an error for a command that has
-- been renamed, and Redis lacks it before version 7.
local function may(...)
  if not redis.acl_check_cmd then return true end
  local known, allowed = pcall(redis.acl_check_cmd, ...)
  return known and allowed and true
end

-- A section of INFO, or '' if it cannot be read.
local function info(section)
  local text = may('INFO', section) and redis.pcall('INFO', section)
  return type(text) == 'string' and text or ''
end

-- The first 32 hexadecimal digits of the replication id, or '' if it cannot be read. A replica has no
-- epoch and gives nil: it shows its primary's id, and even a writable one can drop what it was given.
local function epoch()
  local text = info('replication')
  if string.find(text, 'role:slave', 1, true) then return nil end
  local _, last = string.find(text, 'master_replid:', 1, true)
  local id = last and string.match(text, '^%x+', last + 1) or ''
  return #id >= 32 and string.sub(id, 1, 32) or ''
end

local REPLICA = 'READONLY This server is a replica.'

