"""The one way from what a user asks for to a verdict and the files that are written. See `run.py`."""
