-- Render tasks. A file is stored with its job, or in a temporary key if it exceeds a quota.

-- Long enough for every waiting request to read the outcome.
local TEMPORARY_FILE_SECONDS, RENDER_ERROR_SECONDS = 30, 5

local function finish_render(tenant, id, task)
  remove_task(tenant, RENDER_QUEUE, id, task)
  publish_job_event(id)
end

local function fail_render(tenant, id, task, problem)
  local temporary = get_temporary_key(tenant, id, task)
  delete_chunks(get_key(tenant, id), task .. '#')
  call('UNLINK', temporary)
  call('HSET', temporary, 'error', problem)
  call('EXPIRE', temporary, RENDER_ERROR_SECONDS)
  finish_render(tenant, id, task)
end

local function cancel_renders(tenant, id)
  for _, name in ipairs(cjson.decode(call('HGET', get_key(tenant, id), 'files') or '[]')) do
    remove_task(tenant, RENDER_QUEUE, id, 'file:' .. name)
    call('UNLINK', get_temporary_key(tenant, id, 'file:' .. name))
  end
  publish_job_event(id)
end
