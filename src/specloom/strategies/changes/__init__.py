"""What a model is shown of a project when it is asked for a change."""
