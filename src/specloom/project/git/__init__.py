"""Reading a git repository, without changing it or running anything that it configures."""
