"""The spec and result of each job kind."""
