"""Classify whole sequences."""
