"""`forge --commits`: repository tasks from a git history."""
