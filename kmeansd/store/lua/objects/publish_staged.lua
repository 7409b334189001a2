-- Completes a staged object with the raw fields, and publishes it. Idempotent.
-- Returns its id, or that of the object which an earlier request with the same key created.
-- With `expected_id`, that object must still be the newest version of `name`.
local object = get_key(args.tenant, args.id)
if call('HEXISTS', object, REFCOUNT) == 1 then return args.id end
local original = find_original(args.tenant)
if original then return original end
if call('HLEN', object) ~= args.field_count then return reject_request('incomplete_upload') end
if args.expected_id and args.expected_id ~= get_latest_id(args.tenant, args.collection, args.name) then
  return 'version_conflict'
end
local rejection = check_quota(args.tenant, get_object_size(object) + get_raw_size())
if rejection then return rejection end
store_raw_fields(object)
publish_object(args.tenant, args.collection, args.id, args.name, args.retention)
record_original(args.tenant, args.id)
return args.id
