"""Grading jobs. `job` runs one attempt and stores its result, and `judge` asks a model."""
