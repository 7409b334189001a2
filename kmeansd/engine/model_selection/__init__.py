"""Statistics for choosing k and for measuring stability."""
