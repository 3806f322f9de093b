"""The kernels of a fractal machine: points, their nearest centroids, and online K-means."""
