"""The image reader."""
