"""`grade` and `audit`: finished code against hidden tests."""
