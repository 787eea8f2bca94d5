"""Models that specloom runs itself, and their files."""
