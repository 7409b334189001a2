"""The job lifecycle: submission, planning, execution, schedules and webhooks."""
