"""Plots, drawn through Matplotlib's `Figure` and never `pyplot`."""
