allow_oom_writes()
return delete_job(args.tenant, args.id)
