"""The stage that `effort="high"` adds. `rules/refinement.py` joins its parts to the blend."""
