-- Checks the quotas for `args.size` bytes, and schedules the discard of an abandoned upload.
local rejection = check_quota(args.tenant, args.size)
if rejection then return rejection end
call('ZADD', EXPIRIES, now + args.ttl, args.tenant .. ' ' .. args.id)
