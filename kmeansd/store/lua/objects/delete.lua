allow_oom_writes()
local ids = resolve_ref(args.tenant, args.collection, args.ref, -1)
for _, id in ipairs(ids) do remove_from_index(args.tenant, args.collection, id) end
return #ids
