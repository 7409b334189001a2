"""The `kmeansd` command. It starts `service` and `workers` as modules, and imports neither."""
