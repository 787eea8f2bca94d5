"""Python's syntax, read and edited as text. Nothing here runs code."""
