"""The default upper model."""
