-- Marks `args.worker`, if given, as alive for `args.ttl`. Returns the queue's live workers.
local workers = 'kmeansd:workers:' .. args.queue
if args.worker then
  allow_oom_writes()
  call('ZADD', workers, now + args.ttl, args.worker)
  call('ZREMRANGEBYSCORE', workers, '-inf', now)
end
return call('ZRANGE', workers, now, '+inf', 'BYSCORE')
