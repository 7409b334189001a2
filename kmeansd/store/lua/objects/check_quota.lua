return check_quota(args.tenant, args.size)
