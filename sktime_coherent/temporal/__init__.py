"""Temporal hierarchies: forecasts from several experts and time scales, combined into coherent ones."""
