-- Requeues or fails tasks with expired leases, and deletes expired objects.
-- Returns the number of expired objects that remain for the next call, and the tenant, job id and
-- schedule name of each scheduled run that failed.
allow_oom_writes()
local BATCH_SIZE = 200
local failed_runs = {}

-- A lease that expired because Redis was unavailable does not count as an attempt.
if args.after_outage then call('SET', RECOVERED_AT, now) end
local recovered_at = tonumber(call('GET', RECOVERED_AT) or 0)

local leases = call('ZRANGE', LEASES, '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH_SIZE, 'WITHSCORES')
for index = 1, #leases, 2 do
  local tenant, id, task = parse_task(leases[index])
  delete_lease(tenant, id, task)
  if is_unfinished(tenant, id) or is_render_task(task) and is_indexed(tenant, 'jobs', id) then
    local increment = leases[index + 1] - args.lease > recovered_at and 1 or 0
    if call('HINCRBY', get_key(tenant, id), 'attempts:' .. task, increment) >= args.max_attempts then
      local schedule = fail_task(tenant, id, task, args.problem)
      if schedule then table.insert(failed_runs, {tenant, id, schedule}) end
    else
      requeue_task(tenant, id, task)
      call('HINCRBY', COUNTERS, 'retries', 1)
    end
  end
end

for _, member in ipairs(call('ZRANGE', EXPIRIES, '-inf', now, 'BYSCORE', 'LIMIT', 0, BATCH_SIZE)) do
  local tenant, id = string.match(member, '(%S+) (%S+)')
  call('ZREM', EXPIRIES, member)
  if not remove_from_index(tenant, 'datasets', id) and not delete_job(tenant, id) then
    -- An abandoned upload. Its key may have expired, but its bytes are still in Redis's log.
    discard_staged(tenant, id)
    call('SET', COMPACTION_NEEDED, 1)
  end
end
return {call('ZCOUNT', EXPIRIES, '-inf', now), failed_runs}
