"""`review`: what the change in a working tree really does. `run.py` shows the steps."""
