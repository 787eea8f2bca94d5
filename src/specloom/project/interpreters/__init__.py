"""Finding a project's interpreter, and starting sandbox workers under it."""
