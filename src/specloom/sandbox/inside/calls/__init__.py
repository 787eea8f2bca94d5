"""Making many calls of a function, and reporting all that a caller could observe of each.

This is one side of a comparison. `specloom/behaviour/` writes the plan, and compares the two sides' reports.
A *start* is one call, taken from a running test or written as code. A *recipe* says how to vary it. The same
start and recipe give the same call in both versions of the code.
"""
