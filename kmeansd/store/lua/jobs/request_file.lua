-- Returns the state of the file that `args.task` renders, and enqueues that task if necessary.
local job, temporary = get_key(args.tenant, args.id), get_temporary_key(args.tenant, args.id, args.task)
-- A deleted job counts as stored: reading the file then reports the deletion.
if call('EXISTS', job) == 0 or call('HEXISTS', job, args.task) == 1 then return {'stored'} end
allow_oom_writes()
local chunk_count, problem = unpack(call('HMGET', temporary, args.task, 'error'))
if problem then return {'failed', problem} end
if chunk_count then
  call('EXPIRE', temporary, TEMPORARY_FILE_SECONDS)
  return {'temporary', TEMPORARY_FILE_SECONDS}
end
local member = format_task(args.tenant, args.id, args.task)
if call('ZSCORE', LEASES, member) or call('ZSCORE', get_ready_key(args.tenant, RENDER_QUEUE), member) then
  return {'pending'}
end
enqueue_task(args.tenant, RENDER_QUEUE, args.id, args.task, now)
return {'enqueued'}
