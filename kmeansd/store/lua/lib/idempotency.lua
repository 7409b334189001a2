-- `args.idempotency` holds the digests of an Idempotency-Key (`key`) and its request (`digest`).

local IDEMPOTENCY_SECONDS = 24 * 3600

-- Returns the id that the key created, an error reply if the request differs, or nil.
local function find_original(tenant)
  if not args.idempotency then return end
  local record = get_idempotency_key(tenant, args.idempotency.key)
  local id, digest = unpack(call('HMGET', record, ORIGINAL_ID, 'digest'))
  if id and digest ~= args.idempotency.digest then return reject_request('idempotency_conflict') end
  return id
end

local function record_original(tenant, id)
  if not args.idempotency then return end
  local record = get_idempotency_key(tenant, args.idempotency.key)
  call('HSET', record, ORIGINAL_ID, id, 'digest', args.idempotency.digest)
  call('EXPIRE', record, IDEMPOTENCY_SECONDS)
  call('HSET', get_key(tenant, id), IDEMPOTENCY_KEY, record)
end

-- Makes the key that created `id` reusable.
local function release_idempotency_key(tenant, id)
  local record = call('HGET', get_key(tenant, id), IDEMPOTENCY_KEY)
  if record and call('HGET', record, ORIGINAL_ID) == id then call('DEL', record) end
end
