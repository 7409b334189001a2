-- The files in lib/ are prepended to every script. ARGV is one JSON object of arguments, then
-- raw fields: pairs of a field name and its bytes.
-- Times are milliseconds on the Redis clock, the only clock that all hosts share.

local call = redis.call
local args = cjson.decode(ARGV[1])
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local RAW_FIELD_COUNT = (#ARGV - 1) / 2

-- Redis enforces maxmemory only until a script's first write, and accepted work must complete.
local function allow_oom_writes() call('DEL', 'kmeansd:nothing') end

-- Builds an error reply. connection.py maps `reason` to an exception.
local function reject_request(reason) return redis.error_reply('REJECTED ' .. reason) end

-- A denied PUBLISH must not abort a script halfway: waiting requests also poll.
local function publish_job_event(id) redis.pcall('PUBLISH', JOB_EVENTS, id) end

local function add_to_index(tenant, index, id)
  local order = call('INCR', get_key(tenant, 'order'))
  call('ZADD', get_key(tenant, index), order, id)
  call('HSET', get_key(tenant, id), 'order', order, 'created_at', now)
  return order
end

local function set_expiry(tenant, id, retention)
  call('HSET', get_key(tenant, id), 'expires_at', now + retention)
  call('ZADD', EXPIRIES, now + retention, tenant .. ' ' .. id)
end

-- Stores the raw fields `first` to `last` (default: all) in the hash `object`.
local function store_raw_fields(object, first, last)
  for pair = first or 1, last or RAW_FIELD_COUNT do
    call('HSET', object, ARGV[2 * pair], ARGV[2 * pair + 1])
  end
end

local function delete_blob(object, name)
  for chunk = 1, call('HGET', object, name) or 0 do call('HDEL', object, name .. '#' .. chunk) end
  call('HDEL', object, name)
end

-- Deletes the chunks whose field name contains `marker`, whether or not they were committed.
local function delete_chunks(object, marker)
  for _, field in ipairs(call('HKEYS', object)) do
    if string.find(field, marker, 1, true) then call('HDEL', object, field) end
  end
end
