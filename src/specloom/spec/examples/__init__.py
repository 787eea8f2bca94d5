"""Examples in each of the forms that people write them in."""
