return find_original(args.tenant)
