"""From draws of the branches to draws of every node."""
