"""Ordering rules."""
