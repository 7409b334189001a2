-- Stores a run that could not start as a failed job. Idempotent.
-- Returns the id of this job or of the request's original, or nil for a skipped run.
allow_oom_writes()
if call('EXISTS', get_key(args.tenant, args.id)) == 1 then return args.id end
local original = find_original(args.tenant)
if original then return original end
if not claim_run(args.tenant, args.run) then return false end
add_job(args.tenant, args.id)
finish_job(args.tenant, args.id, 'failed')
record_run(args.tenant, args.run, args.id)
record_original(args.tenant, args.id)
return args.id
