"""Benchmarks whose time is mostly computation: fits, diagnostics and quantization."""
