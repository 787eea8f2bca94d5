"""The workflows. Each is a short list of stages, and a stage takes one draft to the next."""
