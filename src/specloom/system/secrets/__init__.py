"""Finding keys and passwords in text, and putting stand-ins in their place."""
