-- A `run` belongs to the schedule `run.name`. A timed run also has the `revision` that its
-- process read, and the `next_fire_time`.

-- Every update and firing changes the revision, so only one process can fire each fire time.
local function set_next_fire_time(tenant, name, fire_time)
  local schedule = get_schedule_key(tenant, name)
  call('HSET', schedule, REVISION, call('INCR', get_key(tenant, 'order')))
  if fire_time then
    call('HSET', schedule, 'next_run_at', fire_time)
    call('ZADD', FIRE_TIMES, fire_time, tenant .. ' ' .. name)
  else
    call('HDEL', schedule, 'next_run_at')
    call('ZREM', FIRE_TIMES, tenant .. ' ' .. name)
  end
end

-- Returns whether `run` creates a job. A fire time is skipped while the last job is unfinished.
local function claim_run(tenant, run)
  if not run.revision then return true end
  local revision, last_job =
    unpack(call('HMGET', get_schedule_key(tenant, run.name), REVISION, 'last_job'))
  if tonumber(revision) ~= run.revision then return false end
  if not (last_job and is_unfinished(tenant, last_job)) then return true end
  allow_oom_writes()
  set_next_fire_time(tenant, run.name, run.next_fire_time)
  return false
end

local function record_run(tenant, run, id)
  if call('EXISTS', get_schedule_key(tenant, run.name)) == 0 then return end
  call('HSET', get_schedule_key(tenant, run.name), 'last_job', id)
  if run.revision then set_next_fire_time(tenant, run.name, run.next_fire_time) end
end
