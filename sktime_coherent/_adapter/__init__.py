"""All that knows sktime and pandas: long frames to arrays and back, input checks, private hooks."""
