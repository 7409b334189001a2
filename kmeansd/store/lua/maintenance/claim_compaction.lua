-- Returns why the caller must start a rewrite of the append-only file, or nil. No rewrite is in
-- progress. `args.log_bytes` is the file's size, and is given only while its disk is short.
if call('EXISTS', COMPACTION_DELAY) == 1 then return end
local run_id = call('GET', COMPACTION_RUN_ID)
local garbage_bytes = (args.log_bytes or 0) - (call('HGET', USAGE, '*') or 0)
local is_needed = call('EXISTS', COMPACTION_NEEDED) == 1
local reason
-- A restart of Redis changes its run id, and aborts a rewrite without reporting a failure.
if run_id and (args.last_failed or run_id ~= args.run_id) then
  reason = 'retry'
elseif garbage_bytes > args.min_garbage_bytes then
  reason = 'disk'
elseif is_needed and call('EXISTS', COMPACTION_LOCK) == 0 then
  reason = 'deletion'
end
if not reason then
  if run_id then call('DEL', COMPACTION_RUN_ID) end
  return
end
call('DEL', COMPACTION_NEEDED)
call('SET', COMPACTION_RUN_ID, args.run_id)
call('SET', COMPACTION_DELAY, 1, 'EX', args.retry_period)
call('SET', COMPACTION_LOCK, 1, 'EX', args.period)
return reason
