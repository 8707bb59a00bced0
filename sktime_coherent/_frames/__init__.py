"""All that knows pandas: calendars, keys and regressors in, long frames out. Nothing here imports sktime."""
