"""Benchmarks of the service itself: latency, uploads, load, scale-out and faults."""
