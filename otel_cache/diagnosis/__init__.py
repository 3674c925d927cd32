"""Who called, what was sent before, and why it was not read."""
