"""End-to-end top-down forecasts of retail hierarchies."""
