"""Parsers for uploaded files. They use Polars, which must not run before a fork."""
