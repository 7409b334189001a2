-- Records that the claimed rewrite did not start, so that it is retried.
allow_oom_writes()
call('SET', COMPACTION_RUN_ID, 'failed')
