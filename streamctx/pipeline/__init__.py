"""Parts for river pipelines."""
