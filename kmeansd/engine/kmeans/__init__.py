"""The k-means fit: initialization, iterations, local search and restarts."""
