"""Arrays alone. Nothing here imports pandas or sktime."""
