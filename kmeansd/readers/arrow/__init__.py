"""The Parquet and Arrow IPC reader."""
