"""Code of the user's own: named as MODULE:NAME, or installed with an entry point."""
