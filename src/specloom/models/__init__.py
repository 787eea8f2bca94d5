"""What stands behind the `Model` port, and the reply cache in front of it."""
