"""What all strategies use: asking the model, writing a candidate, and checking it."""
