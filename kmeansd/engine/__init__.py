"""Clustering on arrays, with no dependency on tables, jobs or storage."""
