"""ETS and Theta at every level, batched over series: the experts for weeks, months and quarters."""
