-- After an error, retries in `args.delay`, unless that is over `args.timeout` after the job's end.
allow_oom_writes()
local job, deliveries = get_key(args.tenant, args.id), get_key(args.tenant, 'deliveries')
if not call('ZSCORE', deliveries, args.id) then return end
call('HDEL', job, 'webhook_error', 'webhook_next_attempt_at')
if args.error then call('HSET', job, 'webhook_error', args.error) end
if args.error and now + args.delay <= call('HGET', job, 'ended_at') + args.timeout then
  call('ZADD', deliveries, now + args.delay, args.id)
  call('HSET', job, 'webhook_next_attempt_at', now + args.delay)
else
  call('ZREM', deliveries, args.id)
  call('HSET', job, 'webhook_status', args.error and 'failed' or 'delivered')
end
