return count_ready_tasks(args.queue)
