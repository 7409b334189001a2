"""JIT compilation, SIMD intrinsics, threads and random streams."""
