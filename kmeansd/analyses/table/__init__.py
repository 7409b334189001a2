"""Code that the table analyses share."""
