"""Text in each format as batches of events."""
