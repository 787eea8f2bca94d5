"""Running a project's own tests before and after a change, and judging the difference."""
