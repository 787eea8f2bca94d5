"""Suites, grading and `bench`. Hidden tests live here, above everything that a strategy can import."""
