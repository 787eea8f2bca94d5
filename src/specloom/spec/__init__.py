"""Reading what a user wrote: a requirement and its examples become a `Task`."""
