"""`forge`: multi-turn problems out of real code. A subpackage called `forge` would hide the function."""
