"""The names, phrases and other words that generated cases use."""
