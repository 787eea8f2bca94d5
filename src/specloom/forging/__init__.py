"""`forge`: multi-turn problems out of real code."""
