"""Recognising code that passes its evidence only because it knows that evidence. Start in `finding.py`."""
