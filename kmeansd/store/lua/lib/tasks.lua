-- Fair queues and leases. A queue has a ready set for each tenant, and serves the tenant with the
-- lowest virtual time: the work that it has received since it began to wait.
--
-- A compute task's id is its index in the plan. A plan of several tasks has one more, the combine
-- task, which becomes ready when the others are done. A render task's id is "file:NAME".

local RENDER_QUEUE = 'render'

local function format_task(tenant, id, task) return tenant .. ' ' .. id .. ' ' .. task end

local function parse_task(member) return string.match(member, '(%S+) (%S+) (%S+)') end

local function is_render_task(task) return not tonumber(task) end

local function enqueue_task(tenant, queue, id, task, start_time)
  call('ZADD', get_ready_key(tenant, queue), start_time, format_task(tenant, id, task))
  -- Above the minimum, or a tenant that keeps rejoining would starve the others.
  local min_time = call('ZRANGE', get_virtual_time_key(queue), 0, 0, 'WITHSCORES')[2]
  call('ZADD', get_virtual_time_key(queue), 'NX', (min_time or 0) + 1, tenant)
end

local function dequeue_task(tenant, queue, member)
  local ready = get_ready_key(tenant, queue)
  call('ZREM', ready, member)
  if call('EXISTS', ready) == 0 then call('ZREM', get_virtual_time_key(queue), tenant) end
end

local function count_ready_tasks(queue)
  local count = 0
  for _, tenant in ipairs(call('ZRANGE', get_virtual_time_key(queue), 0, -1)) do
    count = count + call('ZCARD', get_ready_key(tenant, queue))
  end
  return count
end

-- Sends `count` copies of a Celery message of `source_queue`, and returns whether it had one.
local function copy_message(source_queue, destination_queue, count)
  local message = call('LINDEX', get_messages_key(source_queue), 0)
  if not message then return false end
  for _ = 1, count do call('LPUSH', get_messages_key(destination_queue), message) end
  return true
end

local function has_lease(claim)
  return call('HGET', get_key(claim.tenant, claim.id), 'token:' .. claim.task) == claim.token
end

local function delete_lease(tenant, id, task)
  call('ZREM', LEASES, format_task(tenant, id, task))
  call('HDEL', get_key(tenant, id), 'token:' .. task)
end

-- Enqueues `task` ahead of the tasks of all later jobs.
local function requeue_task(tenant, id, task)
  local queue, created_at = unpack(call('HMGET', get_key(tenant, id), QUEUE, 'created_at'))
  enqueue_task(tenant, is_render_task(task) and RENDER_QUEUE or queue, id, task, created_at)
end

local function remove_task(tenant, queue, id, task)
  dequeue_task(tenant, queue, format_task(tenant, id, task))
  delete_lease(tenant, id, task)
  call('HDEL', get_key(tenant, id), 'attempts:' .. task)
end
