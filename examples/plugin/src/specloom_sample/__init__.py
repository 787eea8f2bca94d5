"""A sample specloom plug-in. Its pyproject.toml registers one thing from each module."""
