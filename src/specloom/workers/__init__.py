"""Running work side by side, on threads or on Ray."""
