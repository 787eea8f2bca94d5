"""`solve` and `chat`: from what a user asks for to the files that are written."""
