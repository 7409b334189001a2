allow_oom_writes()
if is_unfinished(args.tenant, args.id) then finish_job(args.tenant, args.id, 'canceled') end
