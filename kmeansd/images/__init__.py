"""Pixel operations and the PNG and `.vq` encoders."""
