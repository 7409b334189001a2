"""kmeansd: clustering jobs as a service."""
