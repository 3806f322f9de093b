"""Alarms and incidents. docs/live.md tells the rules; `judge` applies them."""
