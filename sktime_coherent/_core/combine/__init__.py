"""The temporal combination: weights, the experts' record, and paths."""
