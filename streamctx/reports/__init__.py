"""What `score` and `compare` work out and draw."""
