"""Seeds, and summaries of draws."""
