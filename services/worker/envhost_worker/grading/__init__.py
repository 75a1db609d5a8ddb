"""Grading jobs. `job` runs one try and stores what came of it, and `judge` asks a model."""
