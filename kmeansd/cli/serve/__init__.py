"""`kmeansd serve`, `api` and `worker`."""
