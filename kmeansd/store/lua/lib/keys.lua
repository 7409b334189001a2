-- The key layout. Stored names are part of the storage format; ../../keys.py has Python's.
--
-- Under kmeansd:t:TENANT:
--   ID                   hash    a dataset, a model or a job, with its blobs
--   ID:file:NAME         hash    a rendered file over the quota, or a render error; has a TTL
--   schedule:NAME        hash    a schedule
--   INDEX                zset    datasets, models, schedules or jobs in creation order; likewise
--                                jobs:status:STATUS, jobs:kind:KIND and jobs:schedule:NAME
--   COLLECTION:name:NAME zset    the ids of a named dataset or model, by version
--   COLLECTION:versions  hash    the last version of each name
--   order                string  the creation sequence number
--   once:DIGEST          hash    the job, dataset or model created with an idempotency key
--   ready:QUEUE          zset    "TENANT JOB TASK" by nominal start time
--   deliveries           zset    job ids by the time their webhook is due
-- Under kmeansd:
--   turns:QUEUE          zset    the tenants with ready tasks, by virtual time
--   wake:QUEUE           list    Celery messages; wake:spare holds one for scripts to copy
--   leases               zset    "TENANT JOB TASK" by lease expiry time
--   expiries             zset    "TENANT ID" by expiry time
--   ticks                zset    "TENANT NAME" by the schedule's next fire time
--   workers:QUEUE        zset    "WORKER MEMORY" by heartbeat expiry time
--   usage                hash    bytes by tenant, and the total under *
--   counts               hash    counters for /metrics

local LEASES, EXPIRIES, FIRE_TIMES = 'kmeansd:leases', 'kmeansd:expiries', 'kmeansd:ticks'
local USAGE, COUNTERS, RECOVERED_AT = 'kmeansd:usage', 'kmeansd:counts', 'kmeansd:back_at'
local COMPACTION_NEEDED, COMPACTION_LOCK = 'kmeansd:erased', 'kmeansd:compacted'
local COMPACTION_RUN_ID, COMPACTION_DELAY = 'kmeansd:compaction:run_id', 'kmeansd:compaction:delay'
local JOB_EVENTS = 'kmeansd:ended'

-- Hash fields whose stored name differs from the term in the code.
local QUEUE, TASK_COUNT, TASK_DURATION, TASK_RESULT = 'lane', 'pieces', 'piece_time', 'partial:'
local REFCOUNT, REVISION, IDEMPOTENCY_KEY, ORIGINAL_ID = 'holders', 'turn', 'once', 'job'

local function get_key(tenant, name) return 'kmeansd:t:' .. tenant .. ':' .. name end
local function get_schedule_key(tenant, name) return get_key(tenant, 'schedule:' .. name) end
local function get_idempotency_key(tenant, digest) return get_key(tenant, 'once:' .. digest) end
local function get_temporary_key(tenant, id, task) return get_key(tenant, id .. ':' .. task) end
local function get_ready_key(tenant, queue) return get_key(tenant, 'ready:' .. queue) end
local function get_virtual_time_key(queue) return 'kmeansd:turns:' .. queue end
local function get_messages_key(queue) return 'kmeansd:wake:' .. queue end
local function get_versions_key(tenant, collection, name)
  return get_key(tenant, collection .. ':name:' .. name)
end
