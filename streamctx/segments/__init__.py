"""Where a sequence changes from one source to another."""
