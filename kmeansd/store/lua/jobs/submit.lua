-- Stores a job, publishes its dataset if that is staged, and enqueues its tasks. Idempotent.
-- The raw fields after the first `job_field_count` belong to the staged dataset.
-- Returns the id of this job or of the request's original, and the number of Celery messages that
-- the caller must send; or nil for a skipped schedule run.
local tenant, id, staged = args.tenant, args.id, args.staged_field_count
local job, dataset = get_key(tenant, id), get_key(tenant, args.dataset)
if call('EXISTS', job) == 1 then return {id, 0} end
local original = find_original(tenant)
if original then return {original, 0} end
if args.run and not claim_run(tenant, args.run) then return end

if staged then
  if call('HLEN', dataset) ~= staged then return reject_request('incomplete_upload') end
elseif not is_indexed(tenant, 'datasets', args.dataset) then
  return reject_request('dataset_deleted')
end
if args.model and not is_indexed(tenant, 'models', args.model) then
  return reject_request('model_deleted')
end
if call('ZCARD', get_key(tenant, 'jobs:status:queued')) >= args.max_waiting_jobs then
  return reject_request('too_many_jobs')
end
-- The result's size is reserved, because an accepted job never fails on the quota.
local job_size = OBJECT_OVERHEAD + get_raw_size(1, args.job_field_count) + args.result_bytes
local dataset_size = staged and get_object_size(dataset) + get_raw_size(args.job_field_count + 1) or 0
local rejection = check_quota(tenant, job_size + dataset_size)
if rejection then return rejection end

add_job(tenant, id, args.job_field_count)
update_usage(tenant, id, job_size)
if staged then
  store_raw_fields(dataset, args.job_field_count + 1)
  publish_object(tenant, 'datasets', args.dataset, nil, args.retention)
end
acquire_object(tenant, args.dataset)
call('HSET', job, 'dataset', args.dataset, QUEUE, args.queue, TASK_COUNT, args.task_count,
  TASK_DURATION, args.task_duration, 'done', 0)
if args.model then
  acquire_object(tenant, args.model)
  call('HSET', job, 'model', args.model)
end
-- A task's score is its start time in a sequential run, so later jobs interleave with this one.
for task = 0, args.task_count - 1 do
  enqueue_task(tenant, args.queue, id, task, now + task * args.task_duration)
end
record_original(tenant, id)
if args.run then record_run(tenant, args.run, id) end
-- A separate write for the messages would add a disk sync to every job.
return {id, copy_message('spare', args.queue, args.task_count) and 0 or args.task_count}
