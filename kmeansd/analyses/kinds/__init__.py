"""One analysis for each job kind."""
