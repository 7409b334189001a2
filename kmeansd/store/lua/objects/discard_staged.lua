discard_staged(args.tenant, args.id)
