return resolve_ref(args.tenant, args.collection, args.ref, 1)[1]
