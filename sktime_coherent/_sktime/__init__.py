"""All that knows sktime: its private hooks, users' forecasters as our models, and saving."""
