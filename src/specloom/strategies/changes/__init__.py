"""How `fix` and `edit` get their change: what the model is shown, and what is tried in which order."""
