-- Runs several callers' operations in turn. KEYS[1] is a key that never exists. ARGV[1] is what the names of the
-- store's own keys start with. Then comes each operation: its name, how many arguments it has, and those, as
-- operations.rs makes them. Returns the time, the epoch, and a reply for each.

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
  for i, key in ipairs(keys) do
    lens[i], values[i * 2 - 1], values[i * 2] = call('LLEN', LOGS .. key), key, call('GET', CARDS .. key)
    -- Only an eviction, someone else's DEL or a jump of the clock leaves a label like this.
    if not values[i * 2] then
      call('ZREM', set, key)
      is_whole = false
    end
  end
  return is_whole and within(ARGV[at + 1], {call('ZCARD', set), lens, values}, values) or AGAIN
end

-- The first limit that has been reached, as an outcome. The plain count can only be too high, and is usually enough.
local function check_limits(limits, own_labels)
  local at, index, name, fewer_than = 1, 0, nil, nil
  while at <= #limits do
    name, fewer_than, at = unpack_from('<Bc0d', limits, at)
    local refused_at = own_labels[name] and fewer_than + 1 or fewer_than
    if call('ZCARD', LABELS .. name) >= refused_at then
      if not clear_expired() then return AGAIN end
      if call('ZCARD', LABELS .. name) >= refused_at then return AT_LIMIT + index end
    end
    index = index + 1
  end
end

local is_to_clear = false
local NO_NONCE = string.rep('\0', 8)

function operations.write(at, last)
  local log, header, key, body = ARGV[at + 2], ARGV[at + 3], ARGV[at + 4], ARGV[at + 5]
  local in_epoch, expected_len, expected_nonce, deadline, limits, position, log_ttl, header_ttl =
    unpack_from('<Bc0dBc0dI4c0dBc0Bc0', ARGV[at + 1])
  if in_epoch ~= '' and in_epoch ~= current_epoch then return OTHER_EPOCH end

  local len, old = call('LLEN', log), call('GET', header)
  local old_written, old_nonce, old_ttl, old_names, old_ranks, card_at = 0, NO_NONCE, 0, '', '', 0
  if old then old_written, old_nonce, old_ttl, old_names, old_ranks, card_at = unpack_from(HEADER, old) end
  -- A log can expire a millisecond before its header.
  local exists = len > 0 or old and #old >= card_at
  if expected_len >= 0 and expected_len ~= len then return CONFLICT end
  if expected_nonce ~= '' and expected_nonce ~= (exists and old_nonce or NO_NONCE) then return CONFLICT end
  if now > deadline then return TOO_LATE end
  local old_labels = ranks_by_name(old_names, old_ranks)
  local refusal = check_limits(limits, old_labels)
  if refusal then return refusal end
  if is_full and not exists and body ~= '' then return probe end

  if position < len then call('DEL', log) end
  -- Lua's `unpack` is limited to a few thousand values.
  for i = at + 6, last, 1000 do call('RPUSH', log, unpack(ARGV, i, math.min(i + 999, last))) end
  if log_ttl ~= '' then call('PEXPIRE', log, log_ttl) elseif position > 0 then call('PERSIST', log) end

  local ttl, names, ranks = 0, '', ''
  if body == '' then
    call('DEL', header)
  else
    local new, nonce = struct.pack('<d', now) .. body, nil
    if header_ttl == '' then call('SET', header, new) else call('SET', header, new, 'PX', header_ttl) end
    nonce, ttl, names, ranks = select(2, unpack_from(HEADER, new))
    -- One in 32 writes that have labels clears away the expired, which is cheaper for many at once.
    if names ~= '' and string.byte(nonce) < 8 then is_to_clear = true end
  end

  local moved_by = now + ttl - old_written - old_ttl
  relabel(key, old_labels, names, ranks, ttl, moved_by > 0)
  -- The new member comes first. A set that is emptied for a moment loses its own expiry.
  if names ~= '' and (names ~= old_names or moved_by < 0) then
    call('ZADD', EXPIRIES, now + ttl, expiry_of(key, names))
  end
  if old_names ~= '' and names ~= old_names then call('ZREM', EXPIRIES, expiry_of(key, old_names)) end
  return WRITTEN
end

local replies, at = {now, current_epoch}, 2
while ARGV[at] do
  local name, last = ARGV[at], at + 1 + ARGV[at + 1]
  local is_done, reply = pcall(operations[name], at + 1, last)
  if not is_done then
    -- Redis undoes nothing, so a write that fails may have been made in part.
    reply = {err = (name == 'write' and 'UNCERTAIN ' or 'ERR ') .. (type(reply) == 'table' and reply.err or reply)}
  end
  replies[#replies + 1], at = reply, last + 1
end
-- A failure here must not pass for a refusal of the writes above.
pcall(renew_sets)
if is_to_clear then pcall(clear_expired) end
return replies
