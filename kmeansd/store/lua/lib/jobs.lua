-- Job state transitions.

local function set_status(tenant, id, status)
  local previous, order = unpack(call('HMGET', get_key(tenant, id), 'status', 'order'))
  if previous then call('ZREM', get_key(tenant, 'jobs:status:' .. previous), id) end
  call('ZADD', get_key(tenant, 'jobs:status:' .. status), order, id)
  call('HSET', get_key(tenant, id), 'status', status)
end

local function is_unfinished(tenant, id)
  local status = call('HGET', get_key(tenant, id), 'status')
  return status == 'queued' or status == 'running'
end

-- The job's fields are the first `field_count` raw fields (default: all).
local function add_job(tenant, id, field_count)
  local job = get_key(tenant, id)
  store_raw_fields(job, 1, field_count)
  local order = add_to_index(tenant, 'jobs', id)
  local kind, schedule = unpack(call('HMGET', job, 'kind', 'schedule'))
  call('ZADD', get_key(tenant, 'jobs:kind:' .. kind), order, id)
  if schedule then call('ZADD', get_key(tenant, 'jobs:schedule:' .. schedule), order, id) end
  set_status(tenant, id, 'queued')
end

local function remove_compute_tasks(tenant, id)
  local job = get_key(tenant, id)
  local queue, task_count = unpack(call('HMGET', job, QUEUE, TASK_COUNT))
  for task = 0, task_count or -1 do
    remove_task(tenant, queue, id, task)
    delete_blob(job, TASK_RESULT .. task)
  end
  publish_job_event(id)
end

local function record_completion(kind, status, milliseconds)
  -- Buckets are powers of four, in milliseconds.
  local bucket, labels = 4, ' ' .. kind .. ' ' .. status
  while bucket < milliseconds do bucket = bucket * 4 end
  call('HINCRBY', COUNTERS, 'jobs' .. labels .. ' ' .. bucket, 1)
  call('HINCRBY', COUNTERS, 'time' .. labels, math.max(milliseconds, 0))
end

-- Returns the name of the job's schedule, if it has one.
local function finish_job(tenant, id, status, problem)
  local job = get_key(tenant, id)
  local kind, created_at, retention, webhook, schedule =
    unpack(call('HMGET', job, 'kind', 'created_at', 'retention', 'webhook', 'schedule'))
  remove_compute_tasks(tenant, id)
  if status ~= 'succeeded' then
    for _, marker in ipairs({TASK_RESULT, 'result:', 'file:'}) do delete_chunks(job, marker) end
  end
  set_status(tenant, id, status)
  call('HSET', job, 'ended_at', now)
  if problem then call('HSET', job, 'error', problem) end
  if webhook then call('ZADD', get_key(tenant, 'deliveries'), now, id) end
  set_expiry(tenant, id, retention)
  update_usage(tenant, id)
  record_completion(kind, status, now - created_at)
  if schedule and status == 'failed' then call('HINCRBY', COUNTERS, 'failed_runs', 1) end
  return schedule
end

-- Returns the name of the schedule whose run failed, if any.
local function fail_task(tenant, id, task, problem)
  if is_render_task(task) then return fail_render(tenant, id, task, problem) end
  return finish_job(tenant, id, 'failed', problem)
end

local function delete_job(tenant, id)
  local status, kind, schedule, dataset, model =
    unpack(call('HMGET', get_key(tenant, id), 'status', 'kind', 'schedule', 'dataset', 'model'))
  if not status then return false end
  if is_unfinished(tenant, id) then remove_compute_tasks(tenant, id) else cancel_renders(tenant, id) end
  for _, index in ipairs({'jobs', 'deliveries', 'jobs:status:' .. status, 'jobs:kind:' .. kind}) do
    call('ZREM', get_key(tenant, index), id)
  end
  if schedule then call('ZREM', get_key(tenant, 'jobs:schedule:' .. schedule), id) end
  release_idempotency_key(tenant, id)
  call('ZREM', EXPIRIES, tenant .. ' ' .. id)
  delete_object(tenant, id)
  if dataset then release_object(tenant, dataset) end
  if model then release_object(tenant, model) end
  return true
end
