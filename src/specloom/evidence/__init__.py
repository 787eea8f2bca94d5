"""What is known of a candidate beyond its examples, and the verdict on it."""
