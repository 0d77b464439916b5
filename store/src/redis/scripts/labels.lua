-- The index: a sorted set of keys for each label, and one of the records that have labels, by their expiry. Redis
-- expires a record's own keys, and that last set remembers which labels it leaves behind.

local call, ARGV, unpack_from = redis.call, ARGV, struct.unpack
local LOGS, CARDS, LABELS, EXPIRIES = ARGV[1] .. 'log:', ARGV[1] .. 'card:', ARGV[1] .. 'label:', ARGV[1] .. 'expiry'
-- The start of a header: the time of the write, the nonce, the time to live, the labels' names, and their ranks.
local HEADER = '<dc8dI4c0I4c0'
local CLEARED_AT_ONCE = 128

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Each label's rank by its name. Both are sequences of texts, each with its length in a byte before it.
local function ranks_by_name(names, ranks)
  local labels, name_at, rank_at, name, rank = {}, 1, 1, nil, nil
  while name_at <= #names do
    name, name_at = unpack_from('Bc0', names, name_at)
    rank, rank_at = unpack_from('Bc0', ranks, rank_at)
    labels[name] = rank
  end
  return labels
end

-- The time that each label's set must still last, which is seen to once, at the script's end.
local must_last = {}

-- `old` has the ranks that the record had, and is used up. `outlives` says that its expiry has moved on.
local function relabel(key, old, names, ranks, ttl, outlives)
  local name_at, rank_at, name, rank = 1, 1, nil, nil
  while name_at <= #names do
    name, name_at = unpack_from('Bc0', names, name_at)
    rank, rank_at = unpack_from('Bc0', ranks, rank_at)
    local old_rank = old[name]
    if rank ~= old_rank then call('ZADD', LABELS .. name, rank, key) end
    if (outlives or not old_rank) and (must_last[name] or 0) < ttl then must_last[name] = ttl end
    if old_rank then old[name] = nil end
  end
  for dropped in pairs(old) do call('ZREM', LABELS .. dropped, key) end
end

-- Sets expire too, so that a store which is abandoned leaves nothing. Doubling makes this rare. The set of expiries
-- must outlast every label, or what has expired would stay under one.
local function renew_sets()
  local function renew(set, ttl)
    if call('PTTL', set) < ttl then call('PEXPIRE', set, ttl * 2) end
  end
  local longest = 0
  for name, ttl in pairs(must_last) do
    renew(LABELS .. name, ttl + 1000)
    if ttl > longest then longest = ttl end
  end
  if longest > 0 then renew(EXPIRIES, longest * 2 + 3000) end
end

local function expiry_of(key, names)
  return string.char(#key) .. key .. names
end

-- Takes some of the expired records out of their labels, and says whether that was all.
--
-- A record is filed under a time that is never after its expiry, and a renewal leaves that alone. So one that is still
-- there is filed again. Its key may also have been used anew, with other labels.
local function clear_expired()
  local due = call('ZCOUNT', EXPIRIES, '-inf', now)
  if due == 0 then return true end
  local drops, cleared = {}, {}
  for _, member in ipairs(call('ZRANGE', EXPIRIES, 0, math.min(due, CLEARED_AT_ONCE) - 1)) do
    local key, at = unpack_from('Bc0', member)
    local header, live, is_current = call('GET', CARDS .. key), {}, false
    if header then
      local written, _, ttl, names, ranks = unpack_from(HEADER, header)
      live, is_current = ranks_by_name(names, ranks), expiry_of(key, names) == member
      if is_current then call('ZADD', EXPIRIES, math.max(written + ttl, now + 1), member) end
    end
    if not is_current then
      cleared[#cleared + 1] = member
      while at <= #member do
        local name
        name, at = unpack_from('Bc0', member, at)
        if not live[name] then
          drops[name] = drops[name] or {}
          table.insert(drops[name], key)
        end
      end
    end
  end
  for name, keys in pairs(drops) do call('ZREM', LABELS .. name, unpack(keys)) end
  if #cleared > 0 then call('ZREM', EXPIRIES, unpack(cleared)) end
  return due <= CLEARED_AT_ONCE
end

-- Lua's own `<` follows the server's locale, and a sorted set goes by bytes.
local function is_before(one, other)
  for i = 1, math.min(#one, #other) do
    local difference = string.byte(one, i) - string.byte(other, i)
    if difference ~= 0 then return difference < 0 end
  end
  return #one < #other
end

-- How many of a set's members come before this rank and key, which need not be there.
local function index_of(set, rank, key)
  local low = call('ZCOUNT', set, '-inf', '(' .. rank)
  local high = key == '' and low or call('ZCOUNT', set, '-inf', rank)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if is_before(call('ZRANGE', set, middle, middle)[1], key) then low = middle + 1 else high = middle end
  end
  return low
end

