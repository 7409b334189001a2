-- With `args.model`, the raw fields after the first `job_field_count` belong to that new model.
-- The result names its version, so this is a compare-and-set on the name's next version.
-- With `args.expected_model` ('' for none), that must also be the id of the name's newest version.
allow_oom_writes()
if not has_lease(args) then return false end
local model = args.model
if model then
  local latest_id = get_latest_id(args.tenant, 'models', model.name) or ''
  if args.expected_model and latest_id ~= args.expected_model then return 'model_changed' end
  local last_version = call('HGET', get_key(args.tenant, 'models:versions'), model.name) or 0
  if last_version + 1 ~= model.version then return 'conflict' end
  store_raw_fields(get_key(args.tenant, model.id), args.job_field_count + 1)
  publish_object(args.tenant, 'models', model.id, model.name)
end
if args.not_published then call('HINCRBY', COUNTERS, 'not_published', 1) end
store_raw_fields(get_key(args.tenant, args.id), 1, args.job_field_count)
finish_job(args.tenant, args.id, 'succeeded')
return true
