-- Returns the sequence number of the first job created at or after `args.time`, or nil.
-- Creation times increase with the sequence number, so this is a binary search of the index.
local index = get_key(args.tenant, 'jobs')
local low, high = 0, call('ZCARD', index)
while low < high do
  local middle = math.floor((low + high) / 2)
  local job = get_key(args.tenant, call('ZRANGE', index, middle, middle)[1])
  if tonumber(call('HGET', job, 'created_at')) < args.time then low = middle + 1 else high = middle end
end
return call('ZRANGE', index, low, low, 'WITHSCORES')[2]
