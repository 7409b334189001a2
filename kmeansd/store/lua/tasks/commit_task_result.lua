-- Returns whether the combine task became ready.
allow_oom_writes()
if not has_lease(args) then return false end
local job = get_key(args.tenant, args.id)
store_raw_fields(job)
delete_lease(args.tenant, args.id, args.task)
local task_count = tonumber(call('HGET', job, TASK_COUNT))
if call('HINCRBY', job, 'done', 1) < task_count then return false end
requeue_task(args.tenant, args.id, task_count)
return true
