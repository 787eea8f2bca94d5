"""Generating calls of a function, from its annotations, its examples and the constants around it."""
