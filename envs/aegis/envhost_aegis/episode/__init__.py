"""Runs an episode: the queue of cases, the look-ups and the feedback."""
