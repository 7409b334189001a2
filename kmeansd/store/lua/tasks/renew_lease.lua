-- Returns the job's number of completed tasks, or nil if the lease is lost.
allow_oom_writes()
if not has_lease(args) then return end
local job = get_key(args.tenant, args.id)
call('ZADD', LEASES, now + args.lease, format_task(args.tenant, args.id, args.task))
local completed_count, progress = unpack(call('HMGET', job, 'done', 'progress'))
call('HSET', job, 'progress', math.max(args.progress, progress or 0))
return completed_count
