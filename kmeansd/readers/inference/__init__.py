"""Format-independent inference: a table's extent, then its header, then its column types."""
