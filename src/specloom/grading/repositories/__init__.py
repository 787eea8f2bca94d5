"""Judging patches to a repository by its own tests, as SWE-bench does, with no container."""
