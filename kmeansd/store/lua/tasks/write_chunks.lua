-- Stores chunks of a large blob. They are unreadable until a commit writes the chunk count.
allow_oom_writes()
if not has_lease(args) then return false end
if args.temporary then
  local temporary = get_temporary_key(args.tenant, args.id, args.task)
  store_raw_fields(temporary)
  call('EXPIRE', temporary, TEMPORARY_FILE_SECONDS)
else
  store_raw_fields(get_key(args.tenant, args.id))
end
return true
