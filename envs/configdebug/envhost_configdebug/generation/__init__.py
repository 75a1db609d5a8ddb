"""Builds an episode's puzzles: the broken file, its description, and the key that grades it."""
