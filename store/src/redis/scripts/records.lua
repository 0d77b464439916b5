-- Runs several callers' operations in turn. KEYS[1] is a key that never exists. ARGV[1] is what the names of the
-- store's own keys start with. Then comes each operation: its name, how many arguments it has, and those, as
-- operations.rs and plan.rs make them. Returns the time, the epoch, and a reply for each.

local WRITTEN, OTHER_EPOCH, CONFLICT, TOO_LATE, AT_LIMIT = 0, 1, 2, 3, 4
-- A backlog of expired records is in the way. Some of it was cleared, and the caller is to ask again.
local AGAIN = -1

-- This changes nothing, but it is a write that could take memory. A demoted primary refuses it, and so cannot serve a
-- stale record. A full Redis refuses it too, and after any other write would refuse nothing more. So this script
-- decides what may be written then: a record that exists can grow, and a new one is refused.
local probe = redis.pcall('SET', KEYS[1], '', 'XX')
local is_full = probe and string.find(probe.err, 'OOM ', 1, true)
if is_full then call('DEL', KEYS[1]) elseif probe then return probe end

local current_epoch = epoch()
if not current_epoch then return redis.error_reply(REPLICA) end

-- Each operation gets the index of the argument before its first, and that of its last.
local operations = {}

-- A reply of more bytes than `most` is only its size, unless `most` is 0. The protocol adds about 8 to each value.
local function within(most, reply, values)
  local size = 0
  for i = 1, #values do size = size + #values[i] + 8 end
  return most ~= '0' and size > tonumber(most) and size or reply
end

function operations.read(at)
  local log, from = ARGV[at + 2], ARGV[at + 4]
  local entries = call('LRANGE', log, from, '-1')
  local len = from == '0' and #entries or call('LLEN', log)
  entries[#entries + 1] = call('GET', ARGV[at + 3]) or ''
  return within(ARGV[at + 1], {len, len > 0 and call('PTTL', log) or -1, entries}, entries)
end

function operations.find(at)
  if not clear_expired() then return AGAIN end
  local set, most = LABELS .. ARGV[at + 2], tonumber(ARGV[at + 8])
  local low, high = index_of(set, ARGV[at + 3], ARGV[at + 4]), index_of(set, ARGV[at + 5], ARGV[at + 6])
  if ARGV[at + 7] == '1' then low = math.max(low, high - most) else high = math.min(high, low + most) end
  local keys, lens, values, is_whole = low < high and call('ZRANGE', set, low, high - 1) or {}, {}, {}, true
  local name = struct.pack('Bc0', #ARGV[at + 2], ARGV[at + 2])
  for i, key in ipairs(keys) do
    local header = call('GET', CARDS .. key) or ''
    lens[i], values[i * 2 - 1], values[i * 2] = call('LLEN', LOGS .. key), key, header
    -- Only an eviction, someone else's DEL or a jump of the clock leaves a label that its record does not have.
    if not string.find(header, name, HEADER_END + 2, true) then
      call('ZREM', set, key)
      is_whole = false
    end
  end
  return is_whole and within(ARGV[at + 1], {call('ZCARD', set), lens, values}, values) or AGAIN
end

-- The first limit that has been reached, as an outcome. The plain count can only be too high, and is usually enough.
local function check_limits(limits)
  local at, index = 1, 0
  while at <= #limits do
    local name, fewer_than
    name, fewer_than, at = unpack_from('<Bc0d', limits, at)
    if size_at_most(name) >= fewer_than then
      if not clear_expired() then return AGAIN end
      if size_at_most(name) >= fewer_than then return AT_LIMIT + index end
    end
    index = index + 1
  end
end

local is_to_clear, relabelled = false, {}
local stamp = struct.pack('<d', now)
local NO_NONCE = string.rep('\0', 8)

function operations.write(at, last)
  local log, header, key, body = ARGV[at + 2], ARGV[at + 3], ARGV[at + 4], ARGV[at + 5]
  local in_epoch, expected_len, expected_nonce, planned_from, deadline, limits, position, log_ttl, header_ttl =
    unpack_from('<Bc0dBc0Bc0dI4c0dBc0Bc0', ARGV[at + 1])
  if in_epoch ~= '' and in_epoch ~= current_epoch then return OTHER_EPOCH end

  local old = call('GETRANGE', header, '0', HEADER_END)
  local old_written, old_nonce, old_ttl, has_card, names_len = 0, NO_NONCE, 0, 0, 0
  if old ~= '' then old_written, old_nonce, old_ttl, has_card, names_len = unpack_from(HEADER, old) end
  -- An append at the version that Redis last gave has the right length, unless the log has expired. If nothing else can
  -- refuse it, renewing the log shows that, and spares an LLEN. Under a second, a renewal could itself expire the log.
  local is_current = position > 0 and planned_from == old_nonce and expected_nonce == old_nonce
  local is_renewed = is_current and limits == '' and now <= deadline and #log_ttl > 3
    and call('PEXPIRE', log, log_ttl) == 1
  local len = is_renewed and position or call('LLEN', log)
  -- A log can expire a millisecond before its header.
  local exists, had_labels = len > 0 or has_card == 1, names_len > 0
  if expected_len >= 0 and expected_len ~= len then return CONFLICT end
  if expected_nonce ~= '' and expected_nonce ~= (exists and old_nonce or NO_NONCE) then return CONFLICT end
  if now > deadline then return TOO_LATE end
  if planned_from ~= (had_labels and old_nonce or '') then return call('GET', header) or '' end
  local refusal = limits ~= '' and check_limits(limits)
  if refusal then return refusal end
  if is_full and not exists and body ~= '' then return probe end

  if position < len then call('DEL', log) end
  -- Lua's `unpack` is limited to a few thousand values.
  for i = at + 9, last, 1000 do call('RPUSH', log, unpack(ARGV, i, math.min(i + 999, last))) end
  if log_ttl ~= '' and not is_renewed then call('PEXPIRE', log, log_ttl) end
  if log_ttl == '' and position > 0 then call('PERSIST', log) end
  if body == '' then
    call('DEL', header)
  elseif header_ttl == '' then
    call('SET', header, stamp .. body)
  else
    call('SET', header, stamp .. body, 'PX', header_ttl)
  end

  local changes, filing, old_filing = ARGV[at + 6], ARGV[at + 7], ARGV[at + 8]
  if had_labels or filing ~= '' then
    -- A flush makes its changes in no order, so it has those of only one write for each key.
    if relabelled[key] then flush() end
    relabelled[key] = true
    local random, ttl = 255, 0
    if body ~= '' then random, ttl = unpack_from('<Bxxxxxxxd', body) end
    relabel(key, changes, filing, old_filing, now + ttl, had_labels and old_written + old_ttl)
    -- One in 32 such writes clears away the expired, which is cheaper for many at once.
    if random < 8 then is_to_clear = true end
  end
  return WRITTEN
end

local function failed(code, failure)
  return {err = code .. (type(failure) == 'table' and failure.err or failure)}
end

local replies, first = {now, current_epoch}, 2
while ARGV[first] do
  local name, last = ARGV[first], first + 1 + ARGV[first + 1]
  local is_done, reply = pcall(operations[name], first + 1, last)
  if not is_done then
    -- Redis undoes nothing, so a write that fails may have been made in part.
    reply = failed(name == 'write' and 'UNCERTAIN ' or 'ERR ', reply)
  end
  replies[#replies + 1], first = reply, last + 1
end
-- A failure here must not pass for a refusal of the writes above.
local is_flushed, failure = pcall(is_to_clear and clear_expired or flush)
if not is_flushed then return failed('UNCERTAIN ', failure) end
return replies
