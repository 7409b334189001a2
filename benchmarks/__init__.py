"""Benchmarks of kmeansd over HTTP against in-process baselines. Run them with scripts/benchmark."""
