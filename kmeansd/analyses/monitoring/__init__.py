"""Training statistics, drift, and the checks that a fit must pass to be published."""
