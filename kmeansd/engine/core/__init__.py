"""Data layouts, distance kernels and the assignment step."""
