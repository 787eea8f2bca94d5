"""Putting new code into an existing file, without changing any other byte."""
