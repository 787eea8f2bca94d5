"""Running and judging the tests of a project, before a change and after it."""
