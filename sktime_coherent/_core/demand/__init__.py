"""Demand from censored sales: filters, the flow head, and its training."""
