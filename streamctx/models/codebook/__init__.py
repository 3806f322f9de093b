"""The Python half of a fractal machine: all that is not done for each symbol."""
