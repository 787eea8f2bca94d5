"""Models that are reached over HTTP."""
