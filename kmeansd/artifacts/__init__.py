"""A job's downloadable files, rendered from its dataset, spec and result."""
