-- Returns whether the schedule is new.
local tenant, id = args.tenant, 'schedule:' .. args.name
local schedule = get_key(tenant, id)
local timing, next_run_at, size = unpack(call('HMGET', schedule, 'timing', 'next_run_at', 'bytes'))
local growth = OBJECT_OVERHEAD + get_raw_size() - (size or 0)
local rejection = growth > 0 and check_quota(tenant, growth)
if rejection then return rejection end

if timing then delete_blob(schedule, 'job') else add_to_index(tenant, 'schedules', id) end
store_raw_fields(schedule)
-- An unchanged timing must neither postpone the next fire time nor drop one that is due.
local unchanged = timing == call('HGET', schedule, 'timing')
set_next_fire_time(tenant, args.name, unchanged and next_run_at or args.next_fire_time)
update_usage(tenant, id)
return not timing
