-- Returns false for a stale lease, and otherwise the name of the job's schedule, or true.
allow_oom_writes()
if not has_lease(args) then return false end
return fail_task(args.tenant, args.id, args.task, args.problem) or true
