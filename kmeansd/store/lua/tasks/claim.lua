allow_oom_writes()
local tenant = call('ZRANGE', get_virtual_time_key(args.queue), 0, 0)[1]
if not tenant then return end
local member = call('ZRANGE', get_ready_key(tenant, args.queue), 0, 0)[1]
local _, id, task = parse_task(member)
local job = get_key(tenant, id)
call('ZINCRBY', get_virtual_time_key(args.queue), 1 + call('HGET', job, TASK_DURATION), tenant)
dequeue_task(tenant, args.queue, member)
call('ZADD', LEASES, now + args.lease, member)
call('HSET', job, 'token:' .. task, args.token)
if call('HSETNX', job, 'started_at', now) == 1 then set_status(tenant, id, 'running') end
return {tenant, id, task, now - call('HGET', job, 'started_at'),
  call('HMGET', job, unpack(args.fields))}
