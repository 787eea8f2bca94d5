"""A reply that changes files of a project, in any of the forms that models use."""
