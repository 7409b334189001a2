"""Code that the image analyses share."""
