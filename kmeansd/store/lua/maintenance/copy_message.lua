allow_oom_writes()
copy_message(args.source, args.destination, args.count)
