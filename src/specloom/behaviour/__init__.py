"""Finding the calls on which two versions of some code differ. `comparison.py` shows the steps."""
