-- Quota accounting. Each object's `bytes` field holds its contribution to its tenant's usage.

-- Approximate Redis memory for a hash and its index entries.
local OBJECT_OVERHEAD = 1024

local function get_object_size(object)
  local size = OBJECT_OVERHEAD
  for _, field in ipairs(call('HKEYS', object)) do size = size + call('HSTRLEN', object, field) end
  return size
end

local function get_raw_size(first, last)
  local size = 0
  for pair = first or 1, last or RAW_FIELD_COUNT do size = size + #ARGV[2 * pair + 1] end
  return size
end

local function update_usage(tenant, id, size)
  local object = get_key(tenant, id)
  size = size or get_object_size(object)
  local delta = size - (call('HGET', object, 'bytes') or 0)
  call('HSET', object, 'bytes', size)
  call('HINCRBY', USAGE, '*', delta)
  call('HINCRBY', USAGE, tenant, delta)
end

local function delete_object(tenant, id)
  update_usage(tenant, id, 0)
  call('UNLINK', get_key(tenant, id))
  call('SET', COMPACTION_NEEDED, 1)
end

-- Returns an error reply if `size` more bytes would exceed one of `args.quotas`.
local function check_quota(tenant, size)
  local used, total = unpack(call('HMGET', USAGE, tenant, '*'))
  if (total or 0) + size > args.quotas.store then return reject_request('store_quota') end
  if (used or 0) + size > args.quotas.tenant then return reject_request('tenant_quota') end
  -- The disk must hold the new bytes twice: in the log, and in its rewrite with all other data.
  if (total or 0) + 2 * size > args.quotas.disk then
    return reject_request('disk_space')
  end
end
