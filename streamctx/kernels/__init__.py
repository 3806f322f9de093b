"""Compiled loops over flat arrays. Nothing here knows a symbol except by its integer code."""
