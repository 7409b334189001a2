-- Immutable, optionally versioned objects in the collection 'datasets' or 'models'. An object is
-- reference counted: its index entry and each job that uses it count once.

local function get_latest_id(tenant, collection, name)
  return call('ZRANGE', get_versions_key(tenant, collection, name), -1, -1)[1]
end

local function is_indexed(tenant, collection, id)
  return call('ZSCORE', get_key(tenant, collection), id)
end

-- Without `retention`, nothing expires.
local function publish_object(tenant, collection, id, name, retention)
  local object = get_key(tenant, id)
  call('PERSIST', object)
  call('ZREM', EXPIRIES, tenant .. ' ' .. id)
  call('HSET', object, REFCOUNT, 1)
  add_to_index(tenant, collection, id)
  update_usage(tenant, id)
  if not name then return set_expiry(tenant, id, retention) end
  local previous_id = get_latest_id(tenant, collection, name)
  if previous_id and retention then set_expiry(tenant, previous_id, retention) end
  local version = call('HINCRBY', get_key(tenant, collection .. ':versions'), name, 1)
  call('ZADD', get_versions_key(tenant, collection, name), version, id)
  call('HSET', object, 'name', name, 'version', version)
end

-- Deletes a staged object, unless it has been published.
local function discard_staged(tenant, id)
  if call('HEXISTS', get_key(tenant, id), REFCOUNT) == 1 then return end
  if call('UNLINK', get_key(tenant, id)) == 1 then call('SET', COMPACTION_NEEDED, 1) end
  call('ZREM', EXPIRIES, tenant .. ' ' .. id)
end

local function acquire_object(tenant, id) call('HINCRBY', get_key(tenant, id), REFCOUNT, 1) end

local function release_object(tenant, id)
  if call('HINCRBY', get_key(tenant, id), REFCOUNT, -1) <= 0 then delete_object(tenant, id) end
end

local function remove_from_index(tenant, collection, id)
  if call('ZREM', get_key(tenant, collection), id) == 0 then return false end
  call('ZREM', EXPIRIES, tenant .. ' ' .. id)
  release_idempotency_key(tenant, id)
  local name = call('HGET', get_key(tenant, id), 'name')
  if name then
    call('ZREM', get_versions_key(tenant, collection, name), id)
    local latest_id = get_latest_id(tenant, collection, name)
    if latest_id then
      call('ZREM', EXPIRIES, tenant .. ' ' .. latest_id)
      call('HDEL', get_key(tenant, latest_id), 'expires_at')
    else
      call('HDEL', get_key(tenant, collection .. ':versions'), name)
    end
  end
  release_object(tenant, id)
  return true
end

-- Returns up to `limit` (-1 for all) ids that match `ref`, newest first.
local function resolve_ref(tenant, collection, ref, limit)
  if ref.id then return is_indexed(tenant, collection, ref.id) and {ref.id} or {} end
  return call('ZRANGE', get_versions_key(tenant, collection, ref.name), ref.version or '+inf',
    ref.version or '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, limit)
end
