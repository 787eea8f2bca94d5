"""The default strategy, which tries the cheapest thing first."""
