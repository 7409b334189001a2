allow_oom_writes()
if not has_lease(args) then return end
delete_lease(args.tenant, args.id, args.task)
requeue_task(args.tenant, args.id, args.task)
