"""`check`: weighing the evidence for code that exists, with no model."""
