"""Grading jobs. `job` runs one attempt and stores its result, and `judge` has a model read a `transcript`."""
