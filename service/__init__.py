"""The HTTP API of kmeansd."""
