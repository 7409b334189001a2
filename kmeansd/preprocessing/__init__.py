"""Conversion of a table's columns to the feature matrix."""
