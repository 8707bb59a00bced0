"""Models of the bottom series of a retail hierarchy."""
