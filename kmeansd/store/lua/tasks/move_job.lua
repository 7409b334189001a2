-- Releases a task without counting an attempt, and moves its job to `args.queue`. The tenant's
-- virtual time in the previous queue grows by `args.used_time`.
-- Returns the number of tasks that were enqueued.
allow_oom_writes()
if not has_lease(args) then return 0 end
local tenant, id, job = args.tenant, args.id, get_key(args.tenant, args.id)
local previous_queue, task_count = unpack(call('HMGET', job, QUEUE, TASK_COUNT))
call('HSET', job, QUEUE, args.queue)
delete_lease(tenant, id, args.task)
requeue_task(tenant, id, args.task)
if previous_queue == args.queue then return 1 end

call('ZADD', get_virtual_time_key(previous_queue), 'XX', 'INCR', args.used_time, tenant)
local moved_count = 1
for task = 0, task_count do
  local member = format_task(tenant, id, task)
  local start_time = call('ZSCORE', get_ready_key(tenant, previous_queue), member)
  if start_time then
    dequeue_task(tenant, previous_queue, member)
    enqueue_task(tenant, args.queue, id, task, start_time)
    moved_count = moved_count + 1
  end
end
return moved_count
