"""Runs an episode: its scenario, its steps and rewards, and the `stress` grader."""
