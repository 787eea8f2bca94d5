"""`bench`: a model and a strategy on a suite."""
