"""Reading each command's request into a task, and refusing bad input before any model is called."""
