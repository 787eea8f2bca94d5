"""A user's project: its files, its interpreter and its tests. Code runs only on a copy of it."""
