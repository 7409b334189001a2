allow_oom_writes()
local id = 'schedule:' .. args.name
if call('ZREM', get_key(args.tenant, 'schedules'), id) == 0 then return false end
call('ZREM', FIRE_TIMES, args.tenant .. ' ' .. args.name)
delete_object(args.tenant, id)
return true
