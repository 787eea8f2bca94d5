"""The types, errors and ports that every layer shares. Nothing here does any work."""
