"""One file a format. Each has `recognises(record)` and `problems(record, strict)`, and an entry point."""
