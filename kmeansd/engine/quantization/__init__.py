"""Codebook fitting and encoding for images."""
