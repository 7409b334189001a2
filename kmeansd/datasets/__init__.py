"""Stored tables and images: a description and named binary parts."""
