"""What a strategy runs in: its context, budget and journal."""
