"""Internal and external scores of a partition."""
