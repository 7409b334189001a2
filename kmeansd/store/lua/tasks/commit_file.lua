allow_oom_writes()
if not has_lease(args) then return false end
local job = get_key(args.tenant, args.id)
finish_render(args.tenant, args.id, args.task)
if args.temporary then
  local temporary = get_temporary_key(args.tenant, args.id, args.task)
  store_raw_fields(temporary)
  -- Readers of a blob test `order` to detect a deleted object.
  call('HSET', temporary, 'order', call('HGET', job, 'order'))
  call('EXPIRE', temporary, TEMPORARY_FILE_SECONDS)
else
  store_raw_fields(job)
  update_usage(args.tenant, args.id)
end
return true
