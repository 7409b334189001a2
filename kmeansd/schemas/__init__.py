"""The Pydantic models of all requests, responses and stored documents."""
