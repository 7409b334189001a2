-- Claims up to `args.limits[tenant]` due deliveries for each tenant. They are due again after
-- `args.lease`, in case this process dies.
local claimed = {}
for tenant, limit in pairs(args.limits) do
  local deliveries = get_key(tenant, 'deliveries')
  for _, id in ipairs(call('ZRANGE', deliveries, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)) do
    allow_oom_writes()
    call('ZADD', deliveries, now + args.lease, id)
    local attempt = call('HINCRBY', get_key(tenant, id), 'webhook_attempts', 1)
    table.insert(claimed, {tenant, id, attempt, call('HGET', get_key(tenant, id), 'webhook')})
  end
end
return claimed
