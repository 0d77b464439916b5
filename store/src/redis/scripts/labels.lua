-- The index: a sorted set of keys for each label, and one of the records that have labels, by their expiry. Redis
-- expires a record's own keys, and that last set remembers which labels it leaves behind.

local call, ARGV, unpack_from, sub = redis.call, ARGV, struct.unpack, string.sub
local LOGS, CARDS, LABELS, EXPIRIES = ARGV[1] .. 'log:', ARGV[1] .. 'card:', ARGV[1] .. 'label:', ARGV[1] .. 'expiry'
-- The start of a header: the time of the write, the nonce, the time to live, whether there is a card, and the length of
-- the labels' names, which follow.
local HEADER, HEADER_END = '<dc8dBI4', '28'
local CLEARED_AT_ONCE, DAY = 128, 86400000

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Redis turns a number into text slowly, and a script's writes mostly have the same few.
local digits_of = {}
local function digits(number)
  digits_of[number] = digits_of[number] or string.format('%d', number)
  return digits_of[number]
end

-- Whether a label is among `names`, in which each has its length in a byte before it.
local function has(names, wanted)
  local at, name = 1, nil
  while at <= #names and name ~= wanted do name, at = unpack_from('Bc0', names, at) end
  return name == wanted
end

-- Changes to the sets wait here, so that several callers' share a command. For each label: the arguments of a ZADD and
-- of a ZREM, how long it must still last, and the size that it had. Those of EXPIRIES are under `true`.
local adds, drops, must_last, sizes = {}, {}, {}, {}

local function add(name, rank, key)
  local list = adds[name]
  if list then
    local len = #list
    list[len + 1], list[len + 2] = rank, key
  else
    adds[name] = {rank, key}
  end
end

local function drop(name, key)
  local list = drops[name]
  if list then list[#list + 1] = key else drops[name] = {key} end
end

local function flush()
  -- Additions come first. A set that is emptied for a moment loses its own expiry.
  for name, list in pairs(adds) do call('ZADD', name == true and EXPIRIES or LABELS .. name, unpack(list)) end
  for name, list in pairs(drops) do call('ZREM', name == true and EXPIRIES or LABELS .. name, unpack(list)) end
  -- Sets expire too, so that a store which is abandoned leaves nothing. A label lasts a day longer than its records,
  -- and the set of expiries longer than any label, or what has expired would stay under one.
  local longest = 0
  for name, ttl in pairs(must_last) do
    local set = LABELS .. name
    if sizes[name] == 0 or call('PTTL', set) < ttl + DAY then call('PEXPIRE', set, digits(ttl + 2 * DAY)) end
    if ttl > longest then longest = ttl end
  end
  if longest > 0 and call('PTTL', EXPIRIES) < longest + 3 * DAY then call('PEXPIRE', EXPIRIES, longest + 4 * DAY) end
  adds, drops, must_last, sizes = {}, {}, {}, {}
end

-- At least as many as the records that have this label.
local function size_at_most(name)
  sizes[name] = sizes[name] or call('ZCARD', LABELS .. name)
  return adds[name] and sizes[name] + #adds[name] / 2 or sizes[name]
end

local function keep(name, ttl)
  if (must_last[name] or -1) < ttl then must_last[name] = ttl end
end

-- `filing` is the record's member of EXPIRIES. `old_filing` is the one that it replaces, if that differs.
local function relabel(key, changes, filing, old_filing, expiry, old_expiry)
  local at = 1
  while at <= #changes do
    local name, rank
    name, rank, at = unpack_from('Bc0Bc0', changes, at)
    if rank == '' then
      drop(name, key)
    else
      add(name, rank, key)
      keep(name, expiry - now)
    end
  end
  -- Labels have a day to spare, so the others are renewed only when the expiry moves into a later day.
  local is_renewed = old_expiry and expiry - expiry % DAY > old_expiry
  at = #key + 2
  while is_renewed and at <= #filing do
    local name
    name, at = unpack_from('Bc0', filing, at)
    keep(name, expiry - now)
  end
  if old_filing ~= '' then drop(true, old_filing) end
  if filing ~= '' and (not old_expiry or old_filing ~= '' or expiry < old_expiry) then
    add(true, digits(expiry), filing)
  end
end

-- Takes some of the expired records out of their labels, and says whether that was all.
--
-- A record is filed under a time that is never after its expiry, and a renewal leaves that alone. So one that is still
-- there is filed again. Its key may also have been used anew, with other labels.
local function clear_expired()
  flush()
  local due = call('ZCOUNT', EXPIRIES, '-inf', now)
  if due == 0 then return true end
  for _, member in ipairs(call('ZRANGE', EXPIRIES, 0, math.min(due, CLEARED_AT_ONCE) - 1)) do
    local key, at = unpack_from('Bc0', member)
    local header, written, _, ttl, names = call('GET', CARDS .. key), 0, '', 0, ''
    if header then written, _, ttl, _, names = unpack_from(HEADER .. 'c0', header) end
    if sub(member, at) == names then
      add(true, math.max(written + ttl, now + 1), member)
    else
      drop(true, member)
      while at <= #member do
        local name
        name, at = unpack_from('Bc0', member, at)
        if not has(names, name) then drop(name, key) end
      end
    end
  end
  flush()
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

