"""A change to any of a project's files, as `fix` and `edit` make it: setting up, diagnosing and checking."""
