"""One file a format. Each has `recognises(record)` and `problems(record, strict)`."""
