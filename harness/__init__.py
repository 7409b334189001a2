"""Support code for tests and benchmarks. It is not part of the installed package."""
