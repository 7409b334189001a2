"""Task execution on a worker: claims, leases and lease expiry."""
