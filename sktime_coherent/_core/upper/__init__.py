"""Models of the upper series of a retail hierarchy, and the choice of those series."""
