"""The built-in experts of the temporal combination."""
