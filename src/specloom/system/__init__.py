"""Settings, files and downloads."""
